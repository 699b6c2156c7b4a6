/* folder.c: a run's output folder, which only rank 0 needs to see. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "train/trainer.h"

static int on_first_rank(ls_trainer *trainer, int (*work)(ls_trainer *, ls_error *),
                         ls_error *err) {
    ls_comm *comm = trainer->session.job->comm;
    return ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : work(trainer, err), err);
}

bool ls_folder_holds(const ls_trainer *trainer, const char *name) {
    return !access(ls_path_in(trainer->folder, name).text, F_OK);
}

static int lock_folder(ls_trainer *trainer, ls_error *err) {
    if (strlen(trainer->folder) > PATH_MAX / 2 || !*trainer->folder)
        return LS_REFUSE(err, "output must be a path of 1 to %d bytes", PATH_MAX / 2);
    ls_path path = ls_path_in(trainer->folder, ".lock");
    LS_TRY(ls_make_parents(path.text, err));
    trainer->lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (trainer->lock < 0)
        return LS_REFUSE(err,
                         "cannot write in %s: %s; set output to a folder that you may write to",
                         trainer->folder, strerror(errno));
    if (!flock(trainer->lock, LOCK_EX | LOCK_NB)) return 0;
    if (errno == EWOULDBLOCK)
        return LS_REFUSE(err, "another job is writing to %s; let it end, or set another output",
                         trainer->folder);
    ls_say(&trainer->session.job->voice, LOCKSTEP_WARNING,
           "%s cannot be locked (%s), so see that no other job writes there", trainer->folder,
           strerror(errno));
    return 0;
}

int ls_folder_claim(ls_trainer *trainer, ls_error *err) {
    return on_first_rank(trainer, lock_folder, err);
}

static int open_checkpoint(ls_trainer *trainer, ls_error *err) {
    ls_tensor_file *file = &trainer->session.weights;
    LS_TRY(ls_checkpoint_find(file, trainer->folder, trainer->session.job, err));
    if (!file->path && ls_folder_holds(trainer, "model.safetensors"))
        return LS_REFUSE(err,
                         "%s holds a model, but no checkpoint to resume from; set another output, "
                         "or use --restart, which deletes that model",
                         trainer->folder);
    if (!file->path) return 0;
    ls_card card; /* reading it checks the format */
    LS_TRY(ls_card_read(&card, file, file->path, NULL, &trainer->session.pool, err));
    return ls_checkpoint_state(&trainer->state, file, err);
}

/* fp32 and tf32 differ only in rounding, and not every GPU has both, so a run may go from one to
 * the other. `auto` leaves it as it was asked for. */
static void adopt_precision(ls_trainer *trainer, ls_precision *asked, ls_precision *resolved) {
    ls_precision *now = &trainer->asked.training.precision;
    trainer->earlier_precision = *resolved;
    if (ls_activation_dtype(*now) != LS_F32 || ls_activation_dtype(*resolved) != LS_F32) return;
    if (*now == LS_AUTO_PRECISION) *now = *asked;
    *asked = *resolved = *now;
}

/* Unless another list is given, the bans stay, with those that a rehearsal added. */
static void adopt_bans(ls_trainer *trainer, lockstep_strings asked, lockstep_strings resolved) {
    lockstep_strings *now = &trainer->asked.run.ban_engines;
    if (!now->count) *now = asked;
    bool same = now->count == asked.count;
    for (int i = 0; same && i < asked.count; i++)
        same = !strcmp(now->items[i], asked.items[i]);
    if (same) trainer->session.settings.run.ban_engines = resolved;
}

/* A name may settle what had been guessed. The data's fingerprint tells if it is the same. */
static void adopt_name(const char **asked, const char **resolved, const char *now) {
    if (!*asked) *asked = *resolved = now;
}

static int adopt_recipe(ls_trainer *trainer, const char *asked_text, const char *resolved_text,
                        ls_error *err) {
    ls_session *session = &trainer->session;
    ls_settings asked, resolved;
    ls_changes changes;
    lockstep_strings none = {0};
    LS_TRY(ls_settings_read(&asked, asked_text, LS_CHECKPOINT_NAME, none, &session->pool, err));
    LS_TRY(
        ls_settings_read(&resolved, resolved_text, LS_CHECKPOINT_NAME, none, &session->pool, err));
    adopt_precision(trainer, &asked.training.precision, &resolved.training.precision);
    adopt_bans(trainer, asked.run.ban_engines, resolved.run.ban_engines);
    adopt_name(&asked.data.inputs, &resolved.data.inputs, trainer->asked.data.inputs);
    adopt_name(&asked.data.labels, &resolved.data.labels, trainer->asked.data.labels);
    LS_TRY(ls_settings_compare(&changes, &asked, &resolved, &trainer->asked, &session->pool, err));
    if (*changes.forbidden)
        return LS_REFUSE(err,
                         "%s holds a run with another recipe: %s. Use --restart to start over, or "
                         "set another output",
                         trainer->folder, changes.forbidden);
    if (*changes.allowed)
        ls_say(&session->job->voice, LOCKSTEP_NOTICE, "changed since the checkpoint: %s",
               changes.allowed);
    ls_settings_copy_recipe(&trainer->asked, &asked);
    ls_settings_copy_recipe(&session->settings, &resolved);
    trainer->earlier = (ls_choices){.micro_batch = resolved.training.micro_batch,
                                    .workspace = resolved.memory.workspace};
    trainer->earlier_threads = resolved.run.threads;
    trainer->resumed = true;
    return 0;
}

int ls_folder_resume(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm *comm = session->job->comm;
    LS_TRY(on_first_rank(trainer, open_checkpoint, err));
    const char *asked = ls_tensor_file_metadata(&session->weights, LS_ASKED_KEY);
    const char *resolved = ls_tensor_file_metadata(&session->weights, LS_RESOLVED_KEY);
    LS_TRY(ls_comm_share_text(comm, &asked, &session->pool, err));
    LS_TRY(ls_comm_share_text(comm, &resolved, &session->pool, err));
    if (!asked) return 0;
    LS_TRY(ls_comm_broadcast(comm, &trainer->state, sizeof trainer->state, 0, err));
    return ls_comm_agree(comm, adopt_recipe(trainer, asked, resolved, err), err);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return other && !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static int remove_file(const char *path, ls_error *err) {
    if (!unlink(path) || errno == ENOENT) return 0;
    return LS_FAIL(err, "cannot remove %s: %s", path, strerror(errno));
}

/* The weights that the new run starts from are spared, in case it fails. */
static int remove_earlier_run(const char *folder, const char *weights, ls_error *err) {
    static const char *const names[] = {
        LS_PREVIOUS_CHECKPOINT_NAME, LS_CHECKPOINT_NAME, "model.safetensors",
        "best.safetensors",          "trace.json",       "report.html",
    };
    for (int i = 0; i < LS_COUNT(names); i++) {
        ls_path path = ls_path_in(folder, names[i]);
        if (!is_same_file(path.text, weights)) LS_TRY(remove_file(path.text, err));
    }
    return 0;
}

/* A config.yaml in a folder where nothing has run is the user's own. */
static int set_aside_config(const ls_trainer *trainer, ls_error *err) {
    ls_path config = ls_path_in(trainer->folder, "config.yaml");
    ls_path aside = ls_path_in(trainer->folder, "config.original.yaml");
    if (!ls_folder_holds(trainer, "config.yaml") || ls_folder_holds(trainer, "metrics.jsonl"))
        return 0;
    if (rename(config.text, aside.text))
        return LS_FAIL(err, "cannot rename %s: %s", config.text, strerror(errno));
    ls_say(&trainer->session.job->voice, LOCKSTEP_NOTICE,
           "a run writes its own config.yaml, so yours is now %s", aside.text);
    return 0;
}

typedef struct {
    const char *path, *text;
} document;

static int write_document(void *context, ls_error *err) {
    const document *file = context;
    return ls_file_write(file->path, file->text, err);
}

int ls_folder_write(const ls_trainer *trainer, const char *name, const char *text, ls_error *err) {
    ls_path path = ls_path_in(trainer->folder, name);
    return ls_comm_run_errand(trainer->session.job->comm, write_document,
                              &(document){path.text, text}, err);
}

static int begin_files(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    const char *folder = trainer->folder, *config;
    if (trainer->restarts) LS_TRY(remove_earlier_run(folder, session->settings.model.weights, err));
    if (trainer->state.step < trainer->schedule.steps) /* a summary marks a finished run */
        LS_TRY(remove_file(ls_path_in(folder, "summary.json").text, err));
    if (!trainer->resumed) LS_TRY(set_aside_config(trainer, err));
    LS_TRY(ls_metrics_open(&trainer->metrics, folder, trainer->state.metrics_bytes,
                           trainer->state.events_bytes, err));
    LS_TRY(ls_settings_write(&config, &session->settings, &session->pool, err));
    return ls_folder_write(trainer, "config.yaml", config, err);
}

int ls_folder_begin(ls_trainer *trainer, ls_error *err) {
    return on_first_rank(trainer, begin_files, err);
}
