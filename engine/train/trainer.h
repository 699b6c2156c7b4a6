/* trainer.h: a training run, shared by the files that set it up, step it and sum it up. */
#ifndef LS_TRAIN_TRAINER_H
#define LS_TRAIN_TRAINER_H

#include <float.h>

#include "eval/evaluate.h"
#include "optim/schedule.h"
#include "report/metrics_log.h"
#include "run/session.h"
#include "train/checkpoint.h"

#define LS_AVERAGE_NAME "ema.safetensors"

/* As the best loss, which any loss beats, it says that best.safetensors is not to be trusted. */
#define LS_UNJUDGED DBL_MAX

typedef struct {
    double seconds; /* computing */
    double samples;
} ls_pace;

typedef struct {
    ls_session session;
    ls_settings asked; /* with its autos */
    const char *folder;
    int lock; /* a descriptor, or -1 */

    bool restarts, resumed;
    struct {
        ls_settings asked, resolved;
    } earlier;                      /* the checkpoint's */
    bool other_validation;          /* than the checkpoint's */
    bool moved_onnx, moved_weights; /* these name other files than they did */
    struct {
        int64_t step; /* at which summary.json says that the run ended, or 0 */
        bool whole;   /* its model and config.yaml are there too */
    } ended;
    /* On rank 0, from before this start: */
    json_t *summary;
    bool other_model;   /* the finished run's model.safetensors has not its weights */
    const char *config; /* NULL unless it is the run's own */

    ls_run_state state;
    ls_schedule schedule;
    ls_headers headers;
    ls_pool header_pool;
    ls_metrics_log metrics;
    ls_profile profile;

    int64_t samples;                     /* that this rank has trained on since it started */
    int64_t redone_steps, skipped_steps; /* likewise */
    ls_pace *paces;                      /* one for each rank */
    bool warned_of_straggler;
    ls_evaluation validation;
    uint64_t digest;
} ls_trainer;

static inline bool ls_ends_early(const ls_trainer *trainer) {
    int64_t patience = trainer->session.settings.training.patience;
    return patience && trainer->state.stale_epochs >= patience &&
           trainer->state.step < trainer->schedule.steps;
}

/* The setting that decides when the run ends. */
static inline const char *ls_length_key(const ls_trainer *trainer) {
    if (ls_ends_early(trainer)) return "patience";
    return trainer->session.settings.training.steps ? "steps" : "epochs";
}

/* Whether the checkpoint has the run's last weights. */
static inline bool ls_has_no_steps_left(const ls_trainer *trainer) {
    return trainer->state.step >= trainer->schedule.steps || ls_ends_early(trainer);
}

/* Whether summary.json is of this run's end, and still true. */
static inline bool ls_ending_stands(const ls_trainer *trainer) {
    return ls_has_no_steps_left(trainer) && trainer->ended.step == trainer->state.step &&
           !trainer->other_validation;
}

/* ---- train.c ---- */

/* Collective. Makes `headers` afresh, from the session's settings and these. */
int ls_make_headers(ls_trainer *trainer, const ls_settings *asked, ls_error *err);

/* ---- folder.c: these two are collective ---- */

/* Locks the folder, and refuses one in which the run would cost a file. It changes none. */
int ls_folder_claim(ls_trainer *trainer, ls_error *err);
/* Clears away what would be untrue of this run, and starts its files. */
int ls_folder_begin(ls_trainer *trainer, ls_error *err);

/* These are for rank 0. */
/* Writes a whole file in the folder, however slow the disk. */
int ls_folder_write(const ls_trainer *trainer, const char *name, const char *text, ls_error *err);
int ls_folder_sync_metrics(ls_trainer *trainer, ls_error *err); /* likewise */
/* Gives any best.safetensors another name. `reason` ends the notice. */
int ls_folder_retire_best(const ls_trainer *trainer, const char *reason, ls_error *err);

/* ---- resume.c ---- */

bool ls_same_strings(lockstep_strings one, lockstep_strings other);

/* These are collective. */
/* If there is a checkpoint, takes its recipe and state, and leaves it open as the weights. */
int ls_resume(ls_trainer *trainer, ls_error *err);
/* With the data open and the schedule made: refuses what cannot continue the checkpoint. */
int ls_check_resumption(ls_trainer *trainer, ls_error *err);

/* ---- config_file.c: for rank 0 ---- */

/* Sets the trainer's `config`. */
int ls_config_file_read(ls_trainer *trainer, ls_error *err);
int ls_config_file_write(ls_trainer *trainer, ls_error *err);

/* ---- revalidate.c: these are collective ---- */

/* A fingerprint has few of the inputs. So where the data has moved, or a finished run goes on, this
 * validates best.safetensors again, and may set `other_validation`. It overwrites the weights. */
int ls_check_best(ls_trainer *trainer, ls_error *err);
/* Validates a finished run's weights if the data for that has changed, and says if it did. It
 * changes no file. */
int ls_revalidate(bool *validated, ls_trainer *trainer, ls_error *err);
/* Lets the best model be chosen afresh if that data has changed. */
int ls_renew_best(ls_trainer *trainer, bool validated, ls_error *err);

/* ---- best.c ---- */

/* These two are collective, and take the averaged weights if there are any. */
int ls_validate(ls_trainer *trainer, ls_error *err);
int ls_save_validated(ls_trainer *trainer, const char *name, ls_error *err);
/* Follows an epoch's validation, and returns whether its model is the best so far. */
bool ls_judge_epoch(ls_trainer *trainer);
void ls_note_best(ls_trainer *trainer); /* that of the last validation */

/* ---- loop.c ---- */

/* Returns LOCKSTEP_STOPPED after a request to stop. */
int ls_train_loop(ls_trainer *trainer, ls_error *err);

/* ---- status.c: these are collective ---- */

int ls_say_setup(ls_trainer *trainer, ls_error *err);
int ls_watch_for_straggler(ls_trainer *trainer, ls_error *err);
int ls_write_summary(ls_trainer *trainer, ls_error *err);

#endif
