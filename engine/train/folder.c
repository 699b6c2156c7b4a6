/* folder.c: a run's output folder, which only rank 0 needs to see. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/page.h"
#include "train/own_files.h"
#include "train/trainer.h"

#define MODEL "model.safetensors"
#define BEST "best.safetensors"
#define METRICS "metrics.jsonl"
#define SUMMARY "summary.json"
#define TRACE "trace.json"

typedef struct {
    const char *name;
    bool (*is_own)(const char *path);
} run_file;

static const run_file written_files[] = {
    {SUMMARY, ls_is_own_summary}, {TRACE, ls_is_own_trace},     {BEST, ls_is_own_model},
    {MODEL, ls_is_own_model},     {METRICS, ls_is_own_metrics}, {LS_AVERAGE_NAME, ls_is_own_model},
};

static int on_first_rank(ls_trainer *trainer, int (*work)(ls_trainer *, ls_error *),
                         ls_error *err) {
    ls_comm *comm = trainer->session.job->comm;
    return ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : work(trainer, err), err);
}

static bool holds(const ls_trainer *trainer, const char *name) {
    return !access(ls_path_in(trainer->folder, name).text, F_OK);
}

static bool holds_data(const ls_trainer *trainer, const char *name) {
    return ls_holds_data(ls_path_in(trainer->folder, name).text);
}

static bool is_foreign(const ls_trainer *trainer, const run_file *file) {
    ls_path path = ls_path_in(trainer->folder, file->name);
    return ls_holds_data(path.text) && !file->is_own(path.text);
}

static bool will_write(const ls_trainer *trainer, const char *name) {
    const ls_settings *settings = &trainer->session.settings;
    if (!strcmp(name, TRACE)) return settings->run.profile;
    if (!strcmp(name, LS_AVERAGE_NAME)) return settings->training.ema > 0;
    return strcmp(name, BEST) != 0 || ls_validates(&settings->data);
}

static bool is_starting_weights(const ls_trainer *trainer, const char *name) {
    const char *weights = trainer->session.settings.model.weights;
    return weights && ls_is_same_file(ls_path_in(trainer->folder, name).text, weights);
}

/* ---- Claiming it ---- */

static int lock_folder(ls_trainer *trainer, ls_error *err) {
    if (strlen(trainer->folder) > PATH_MAX / 2 || !*trainer->folder)
        return LS_REFUSE(err, "output must be a path of 1 to %d bytes", PATH_MAX / 2);
    ls_path path = ls_path_in(trainer->folder, ".lock");
    LS_TRY(ls_reserve_standard_streams(err));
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
    ls_say(&trainer->session.job->log, LOCKSTEP_WARNING,
           "%s cannot be locked (%s), so see that no other job writes there", trainer->folder,
           strerror(errno));
    return 0;
}

/* Which this run would replace. */
static bool holds_averages(const ls_trainer *trainer) {
    return will_write(trainer, LS_AVERAGE_NAME) && holds_data(trainer, LS_AVERAGE_NAME);
}

/* A run that died before its first checkpoint starts again unasked, as a requeued job must. */
static bool holds_unfinished_run(const ls_trainer *trainer) {
    return trainer->config && !holds_data(trainer, SUMMARY) && !holds_data(trainer, MODEL) &&
           !holds_averages(trainer);
}

/* For a run that starts at its first step. */
static int check_models(const ls_trainer *trainer, ls_error *err) {
    static const char *const names[] = {MODEL, BEST, LS_AVERAGE_NAME, LS_CHECKPOINT_NAME,
                                        LS_PREVIOUS_CHECKPOINT_NAME};
    for (int i = 0; i < LS_COUNT(names); i++)
        if (will_write(trainer, names[i]) && is_starting_weights(trainer, names[i]))
            return LS_REFUSE(err,
                             "%s: the run starts from these weights, and would replace them; copy "
                             "them elsewhere first, or set another output",
                             trainer->session.settings.model.weights);
    bool told = trainer->restarts || trainer->session.job->overwrites;
    const char *model = holds_data(trainer, MODEL)  ? MODEL
                        : holds_data(trainer, BEST) ? BEST
                        : holds_averages(trainer)   ? LS_AVERAGE_NAME
                                                    : NULL;
    if (told || !model || holds_unfinished_run(trainer)) return 0;
    return LS_REFUSE(err,
                     "%s holds a model, %s, but no checkpoint to resume from; set another output, "
                     "or use --restart, which deletes that model",
                     trainer->folder, model);
}

static int check_written_file(const ls_trainer *trainer, const run_file *file, ls_error *err) {
    ls_path path = ls_path_in(trainer->folder, file->name);
    struct stat facts;
    if (!will_write(trainer, file->name) || stat(path.text, &facts)) return 0;
    if (!S_ISREG(facts.st_mode))
        return LS_REFUSE(err, "%s is not a plain file; move it, or set another output", path.text);
    if (trainer->restarts || trainer->session.job->overwrites || !is_foreign(trainer, file))
        return 0;
    return LS_REFUSE(err,
                     "%s exists, and no run wrote it; move it, set another output, or add "
                     "--overwrite to replace it",
                     path.text);
}

static bool holds_model(const ls_trainer *trainer, const char *name) {
    ls_path path = ls_path_in(trainer->folder, name);
    ls_tensor_file file = {0};
    bool whole =
        ls_is_own_model(path.text) && !ls_tensor_file_open(&file, path.text, &(ls_error){0});
    ls_tensor_file_close(&file);
    return whole;
}

static void find_ending(ls_trainer *trainer) {
    ls_path summary = ls_path_in(trainer->folder, SUMMARY);
    if (!ls_is_own_summary(summary.text)) return;
    trainer->summary = json_load_file(summary.text, 0, NULL);
    (void)json_object_del(trainer->summary, "classes"); /* these are made afresh */
    (void)json_object_del(trainer->summary, "confusion");
    (void)json_object_del(trainer->summary, "mistakes");
    trainer->ended.step = json_integer_value(json_object_get(trainer->summary, "steps"));
    trainer->ended.whole =
        holds(trainer, "config.yaml") && holds_model(trainer, MODEL) &&
        (!will_write(trainer, LS_AVERAGE_NAME) || holds_model(trainer, LS_AVERAGE_NAME));
}

static int claim(ls_trainer *trainer, ls_error *err) {
    LS_TRY(lock_folder(trainer, err));
    bool has_checkpoint =
        holds(trainer, LS_CHECKPOINT_NAME) || holds(trainer, LS_PREVIOUS_CHECKPOINT_NAME);
    /* Where nothing has run, even a copy of a run's config.yaml is the user's. */
    if (has_checkpoint || holds(trainer, METRICS)) LS_TRY(ls_config_file_read(trainer, err));
    bool resumes = has_checkpoint && !trainer->restarts;
    if (!resumes) LS_TRY(check_models(trainer, err));
    for (int i = 0; i < LS_COUNT(written_files); i++)
        LS_TRY(check_written_file(trainer, &written_files[i], err));
    if (resumes) find_ending(trainer);
    return 0;
}

int ls_folder_claim(ls_trainer *trainer, ls_error *err) {
    LS_TRY(on_first_rank(trainer, claim, err));
    return ls_comm_broadcast(trainer->session.job->comm, &trainer->ended, sizeof trainer->ended, 0,
                             err);
}

/* ---- Changing it ---- */

/* The weights that a new run starts from are spared. */
static int remove_file(const ls_trainer *trainer, const char *name, ls_error *err) {
    ls_path path = ls_path_in(trainer->folder, name);
    bool spared = !trainer->resumed && is_starting_weights(trainer, name);
    if (spared || !unlink(path.text) || errno == ENOENT) return 0;
    return LS_FAIL(err, "cannot remove %s: %s", path.text, strerror(errno));
}

/* NAME.END becomes NAME.WORD.END, or if that is taken NAME.WORD-2.END, and so on. */
static int set_aside(const ls_trainer *trainer, const char *name, const char *word,
                     const char *reason, ls_error *err) {
    ls_path path = ls_path_in(trainer->folder, name), aside;
    if (!ls_holds_data(path.text)) return 0;
    const char *ending = strrchr(name, '.');
    struct stat taken;
    int number = 0;
    do {
        ls_phrase count = ++number > 1 ? ls_phrase_of("-%d", number) : (ls_phrase){""};
        aside = ls_path_in(
            trainer->folder,
            ls_phrase_of("%.*s.%s%s%s", (int)(ending - name), name, word, count.text, ending).text);
    } while (!lstat(aside.text, &taken));
    if (rename(path.text, aside.text))
        return LS_FAIL(err, "cannot rename %s: %s", path.text, strerror(errno));
    ls_say(&trainer->session.job->log, LOCKSTEP_NOTICE, "%s is now %s, as %s", name, aside.text,
           reason);
    return 0;
}

static int make_way(const ls_trainer *trainer, const char *name, ls_error *err) {
    return set_aside(trainer, name, "original", "a run writes its own", err);
}

int ls_folder_retire_best(const ls_trainer *trainer, const char *reason, ls_error *err) {
    return set_aside(trainer, BEST, "earlier", reason, err);
}

static int remove_matches(const ls_trainer *trainer, const char *pattern,
                          bool (*is_own)(const char *path), ls_error *err) {
    DIR *listing = opendir(trainer->folder);
    int status = 0;
    for (struct dirent *entry; !status && listing && (entry = readdir(listing));)
        if (!fnmatch(pattern, entry->d_name, 0) &&
            (!is_own || is_own(ls_path_in(trainer->folder, entry->d_name).text)))
            status = remove_file(trainer, entry->d_name, err);
    if (listing) (void)closedir(listing);
    return status;
}

/* What a killed run was writing. Other commands' drafts may be in use. */
static int remove_drafts(const ls_trainer *trainer, ls_error *err) {
    static const char *const names[] = {MODEL,   BEST,          LS_CHECKPOINT_NAME, METRICS,
                                        SUMMARY, "config.yaml", LS_AVERAGE_NAME};
    for (int i = 0; i < LS_COUNT(names); i++)
        LS_TRY(
            remove_matches(trainer, ls_phrase_of("%s" LS_DRAFT_PATTERN, names[i]).text, NULL, err));
    return 0;
}

/* Only --restart or --overwrite gets this far with one that the run will write. */
static int clear_foreign_files(const ls_trainer *trainer, ls_error *err) {
    for (int i = 0; i < LS_COUNT(written_files); i++) {
        const run_file *file = &written_files[i];
        if (will_write(trainer, file->name) && is_foreign(trainer, file))
            LS_TRY((trainer->session.job->overwrites ? remove_file : make_way)(trainer, file->name,
                                                                               err));
    }
    return trainer->config ? 0 : make_way(trainer, "config.yaml", err);
}

/* The summary marks a finished run, so it goes before anything else changes. */
static int remove_ending(const ls_trainer *trainer, ls_error *err) {
    LS_TRY(remove_file(trainer, SUMMARY, err));
    return remove_matches(trainer, "report.html", ls_is_report, err);
}

static int remove_earlier_run(const ls_trainer *trainer, ls_error *err) {
    LS_TRY(remove_ending(trainer, err));
    LS_TRY(remove_matches(trainer, TRACE, ls_is_own_trace, err));
    if (!trainer->restarts && !trainer->session.job->overwrites)
        return is_starting_weights(trainer, BEST)
                   ? 0
                   : ls_folder_retire_best(trainer, "its run left no checkpoint", err);
    if (trainer->restarts) {
        LS_TRY(remove_matches(trainer, "best.earlier*.safetensors", ls_is_own_model, err));
        LS_TRY(remove_matches(trainer, "model.earlier*.safetensors", ls_is_own_model, err));
        LS_TRY(remove_matches(trainer, "ema.earlier*.safetensors", ls_is_own_model, err));
    }
    LS_TRY(remove_matches(trainer, BEST, ls_is_own_model, err));
    LS_TRY(remove_matches(trainer, LS_AVERAGE_NAME, ls_is_own_model, err));
    LS_TRY(remove_file(trainer, MODEL, err));
    LS_TRY(remove_file(trainer, LS_CHECKPOINT_NAME ".damaged", err));
    LS_TRY(remove_file(trainer, LS_PREVIOUS_CHECKPOINT_NAME, err));
    return remove_file(trainer, LS_CHECKPOINT_NAME, err);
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
    return ls_comm_call_blocking(trainer->session.job->comm, write_document,
                                 &(document){path.text, text}, err);
}

static int sync_metrics(void *metrics, ls_error *err) {
    return ls_metrics_sync(metrics, err);
}

int ls_folder_sync_metrics(ls_trainer *trainer, ls_error *err) {
    return ls_comm_call_blocking(trainer->session.job->comm, sync_metrics, &trainer->metrics, err);
}

static int open_trace(ls_trainer *trainer, ls_error *err) {
    if (!trainer->session.settings.run.profile || ls_has_no_steps_left(trainer)) return 0;
    LS_TRY(remove_file(trainer, TRACE, err)); /* it may be a link */
    return ls_profile_open(&trainer->profile, true, ls_path_in(trainer->folder, TRACE).text, err);
}

static int begin_files(ls_trainer *trainer, ls_error *err) {
    LS_TRY(remove_drafts(trainer, err));
    LS_TRY(clear_foreign_files(trainer, err));
    bool shorter = trainer->ended.step > trainer->schedule.steps; /* its last checkpoint is gone */
    if (shorter) LS_TRY(set_aside(trainer, MODEL, "earlier", "this run ends sooner", err));
    if (shorter && holds_averages(trainer))
        LS_TRY(set_aside(trainer, LS_AVERAGE_NAME, "earlier", "this run ends sooner", err));
    if (trainer->other_model && !trainer->session.job->overwrites)
        LS_TRY(set_aside(trainer, MODEL, "original", "it has other weights than this run", err));
    if (!trainer->resumed)
        LS_TRY(remove_earlier_run(trainer, err));
    else if (holds(trainer, SUMMARY) && !ls_ending_stands(trainer))
        LS_TRY(remove_ending(trainer, err));
    LS_TRY(ls_metrics_open(&trainer->metrics, trainer->folder, trainer->state.metrics_bytes,
                           trainer->state.events_bytes, err));
    LS_TRY(open_trace(trainer, err));
    return ls_config_file_write(trainer, err);
}

int ls_folder_begin(ls_trainer *trainer, ls_error *err) {
    return on_first_rank(trainer, begin_files, err);
}
