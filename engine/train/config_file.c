/* config_file.c: a run's config.yaml, headed by a note for each change on the way that it hides. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/yaml.h"
#include "train/trainer.h"

#define NOTE "# Changed after step "

enum { FEWEST_LINES = 50 }; /* in any release's, which has a line for every key */

static const char *next_line(const char *line) {
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

static bool is_note(const char *line) {
    return !strncmp(line, NOTE, strlen(NOTE));
}

/* Whether `text` is `printed`, but for its notes and for keys that its release did not have. */
static bool is_as_printed(const char *text, const char *printed) {
    int lines = 0;
    while (is_note(text))
        text = next_line(text);
    for (; *text && *printed; printed = next_line(printed))
        if (!strncmp(text, printed, (size_t)(next_line(printed) - printed))) {
            text = next_line(text);
            lines++;
        }
    return !*text && lines >= FEWEST_LINES;
}

int ls_config_file_read(ls_trainer *trainer, ls_error *err) {
    ls_path path = ls_path_in(trainer->folder, "config.yaml");
    ls_pool pool = {0};
    ls_settings settings;
    ls_error ignored;
    char *text;
    const char *printed;
    int64_t size;
    bool own = ls_holds_data(path.text) &&
               !ls_file_read(&text, &size, path.text, LS_LARGEST_CONFIG, &pool, &ignored) &&
               !ls_settings_parse(&settings, text, size, path.text, &pool, &ignored) &&
               !ls_settings_write(&printed, &settings, &pool, &ignored) &&
               is_as_printed(text, printed);
    int status = own ? LS_PRINT(trainer->config, &trainer->session.pool, err, "%s", text) : 0;
    ls_pool_free(&pool);
    return status;
}

/* The length of the earlier notes that are of steps which the checkpoint holds. */
static int lasting_notes(const ls_trainer *trainer) {
    const char *line = trainer->config;
    if (!line) return 0;
    while (is_note(line) && strtoll(line + strlen(NOTE), NULL, 10) < trainer->state.step)
        line = next_line(line);
    return (int)(line - trainer->config);
}

static int write_note(const char **note, const ls_trainer *trainer, ls_pool *pool, ls_error *err) {
    const ls_session *session = &trainer->session;
    const ls_settings *earlier = &trainer->earlier.resolved;
    ls_changes changes;
    LS_TRY(ls_settings_compare(&changes, earlier, earlier, &session->settings, pool, err));
    ls_schedule planned = ls_schedule_make(
        earlier, ls_subset_samples(session->training, session->problem.training.subset));
    if (earlier->training.schedule == LS_COSINE && planned.steps != trainer->schedule.steps)
        ls_append(changes.steering, sizeof changes.steering,
                  "%sthe cosine's steps (were %" PRId64 ", now %" PRId64 ")",
                  *changes.steering ? ", " : "", planned.steps, trainer->schedule.steps);
    if (!*changes.steering) return 0;
    return LS_PRINT(*note, pool, err, NOTE "%" PRId64 ": %s\n", trainer->state.step,
                    changes.steering);
}

int ls_config_file_write(ls_trainer *trainer, ls_error *err) {
    ls_pool pool = {0};
    const char *text, *note = "";
    int status = trainer->resumed ? write_note(&note, trainer, &pool, err) : 0;
    if (!status) status = ls_settings_write(&text, &trainer->session.settings, &pool, err);
    if (!status)
        status = LS_PRINT(text, &pool, err, "%.*s%s%s", lasting_notes(trainer),
                          trainer->config ? trainer->config : "", note, text);
    if (!status) status = ls_folder_write(trainer, "config.yaml", text, err);
    ls_pool_free(&pool);
    return status;
}
