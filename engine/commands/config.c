#include "config/config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/locale.h"
#include "base/text.h"
#include "comm/build.h"
#include "comm/job.h"
#include "config/yaml.h"

extern const ls_embedded ls_shipped_configs[], ls_presets[];

/* The file's name without its folder and ending. */
static int stem_of(const char **stem, const char *name, ls_pool *pool, ls_error *err) {
    const char *base = basename(name), *dot = strrchr(base, '.');
    int length = (int)(dot && dot > base ? (size_t)(dot - base) : strlen(base));
    return LS_PRINT(*stem, pool, err, "%.*s", length, base);
}

static int find_text(const char **text, int64_t *size, const char *name, const char *stem,
                     ls_pool *pool, ls_error *err) {
    struct stat file;
    bool is_file = !stat(name, &file) && !S_ISDIR(file.st_mode);
    if (ls_ends_with(name, ".onnx"))
        return LS_REFUSE(err, "%s is a model, not a config; write onnx=%s", name, name);
    if (is_file || strchr(name, '/')) {
        char *read;
        LS_TRY(ls_file_read(&read, size, name, LS_LARGEST_CONFIG, pool, err));
        *text = read;
        return 0;
    }
    const ls_embedded *shipped = ls_embedded_find(ls_shipped_configs, stem);
    if (shipped) {
        *text = shipped->text;
        *size = (int64_t)strlen(*text);
        return 0;
    }
    if (ls_embedded_find(ls_presets, name))
        return LS_REFUSE(err, "%s is a preset, not a config; write preset=%s", name, name);
    char known[512];
    ls_embedded_names(known, sizeof known, ls_shipped_configs);
    return LS_REFUSE(err, "%s is neither a file nor a shipped config; those are %s", name, known);
}

static int load(lockstep_config *config, ls_comm *comm, const char *name,
                lockstep_strings overrides, ls_error *err) {
    ls_pool *pool = &config->pool;
    const char *stem, *found = NULL;
    int64_t size = 0;
    bool named = name, reads = named && !ls_comm_rank(comm);
    LS_TRY(ls_check_builds(comm, err));
    LS_TRY(LS_PRINT(name, pool, err, "%s", name ? name : "default"));
    LS_TRY(stem_of(&stem, name, pool, err));
    LS_TRY(ls_comm_agree(comm, reads ? find_text(&found, &size, name, stem, pool, err) : 0, err));

    char *text; /* in UTF-16 it holds zeros, so it travels as bytes */
    LS_TRY(ls_comm_broadcast(comm, &size, sizeof size, 0, err));
    LS_TRY(LS_NEW(text, size + 1, pool, err));
    if (found) memcpy(text, found, (size_t)size);
    LS_TRY(ls_comm_broadcast(comm, text, size, 0, err));

    int status = ls_settings_parse(&config->settings, text, size, name, pool, err);
    if (!status) status = ls_settings_override(&config->settings, overrides, pool, err);
    LS_TRY(ls_comm_agree(comm, status, err));
    const char **output = &config->settings.run.output, *onnx = config->settings.model.onnx;
    if (!named && onnx) LS_TRY(stem_of(&stem, onnx, pool, err));
    return *output ? 0 : LS_PRINT(*output, pool, err, "runs/%s", stem);
}

int lockstep_config_load(lockstep_config **config, lockstep_job *job, const char *name,
                         lockstep_strings overrides, lockstep_error *err) {
    LS_USE_C_LOCALE;
    if (!(*config = calloc(1, sizeof **config))) return LS_FAIL(err, "no memory left for a config");
    int status = load(*config, job->comm, name, overrides, err);
    if (status) {
        lockstep_config_free(*config);
        *config = NULL;
    }
    return status;
}

const char *lockstep_config_output(const lockstep_config *config) {
    return config->settings.run.output;
}

void lockstep_config_free(lockstep_config *config) {
    if (config) ls_pool_free(&config->pool);
    free(config);
}
