/* pack.c: lockstep_pack. */
#include "data/pack/pack.h"

#include <string.h>
#include <strings.h>

#include "base/locale.h"
#include "base/text.h"

static bool sets_key(const char *override, const char *key) {
    size_t end = strcspn(override, "="), length = strlen(key);
    return end >= length && !strncasecmp(override + end - length, key, length) &&
           (end == length || override[end - length - 1] == '.');
}

static bool sets_any(const char *override, const char *const *keys) {
    while (*keys && !sets_key(override, *keys))
        keys++;
    return *keys;
}

static int read_overrides(ls_pack_order *order, lockstep_job *job, lockstep_strings overrides,
                          ls_error *err) {
    static const char *const used[] = {"inputs",    "labels", "shape",      "layout",
                                       "bad_files", "seed",   "max_length", "vocabulary",
                                       "header",    "pixels", "unwritten",  NULL};
    /* Whoever gives one of these expects other samples than pack would write. */
    static const char *const misleading[] = {
        "train_labels", "validation_labels", "validation_split", "image_size", "resize", "mean",
        "std",          "normalize",         "ignore_label",     "shuffle",    NULL};
    for (int i = 0; i < overrides.count; i++) {
        const char *override = overrides.items[i];
        /* With this, a table may lack some labels. */
        if (sets_key(override, "ignore_label") && ls_ends_with(override, "=nan")) continue;
        if (sets_any(override, misleading))
            return LS_REFUSE(err, "%s has no effect on pack; %s", override,
                             strcasestr(override, "_labels=") ? "name the file after --labels"
                             : sets_key(override, "shuffle")
                                 ? "use --shuffle"
                                 : "leave it out, and give it to train");
        if (!sets_any(override, used))
            ls_say(&job->log, LOCKSTEP_WARNING, "%s has no effect on pack", override);
        /* As a setting, `none` is the same as `auto`. */
        if (sets_key(override, "labels")) order->unlabelled = ls_ends_with(override, "=none");
    }
    return 0;
}

int lockstep_pack(lockstep_job *job, const lockstep_pack_request *request, lockstep_error *err) {
    LS_USE_C_LOCALE;
    LS_TRY(ls_job_require_alone(job, "pack", err));
    if (!request->sources.count || !request->out || request->shards < 0)
        return LS_REFUSE(err, "pack needs a source, a file to write and at least one shard");
    if (!ls_ends_with(request->out, ".h5") && !ls_ends_with(request->out, ".hdf5"))
        return LS_REFUSE(err, "%s: pack writes HDF5; end the name in .h5", request->out);
    ls_pool pool = {0};
    ls_settings settings;
    int status = ls_settings_read(&settings, NULL, NULL, request->overrides, &pool, err);
    if (!status) {
        ls_pack_order order = {
            &settings.data,  request->sources, {&request->labels, !!request->labels}, request->out,
            request->shards, request->shuffle, .seed = settings.training.seed};
        status = read_overrides(&order, job, request->overrides, err);
        if (!status) status = ls_pack(NULL, job, &order, &pool, err);
    }
    ls_pool_free(&pool);
    return status;
}
