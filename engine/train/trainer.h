/* trainer.h: a training run, shared by the files that set it up, step it and sum it up. */
#ifndef LS_TRAIN_TRAINER_H
#define LS_TRAIN_TRAINER_H

#include "checkpoint/checkpoint.h"
#include "report/metrics.h"
#include "run/session.h"
#include "train/schedule.h"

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
    ls_choices earlier;
    int64_t earlier_threads;
    ls_precision earlier_precision;
    ls_run_state state;
    ls_schedule schedule;
    ls_headers headers;
    ls_metrics metrics;
    ls_profile profile;

    int64_t samples;                     /* that this rank has trained on since it started */
    int64_t redone_steps, skipped_steps; /* likewise */
    ls_pace *paces;                      /* one for each rank */
    bool warned_of_straggler;
    int64_t *confusion; /* of the last validation, if the session counts one */
    uint64_t digest;
} ls_trainer;

/* The setting that decides when the run ends. */
static inline const char *ls_length_key(const ls_trainer *trainer) {
    return trainer->session.settings.training.steps ? "steps" : "epochs";
}

/* ---- folder.c: all but the first are collective ---- */

bool ls_folder_holds(const ls_trainer *trainer, const char *name);
/* Makes the output folder and locks it against other jobs. */
int ls_folder_claim(ls_trainer *trainer, ls_error *err);
/* If there is a checkpoint, takes its recipe and state, and leaves it open as the weights. */
int ls_folder_resume(ls_trainer *trainer, ls_error *err);
/* Removes an earlier run's files if this one restarts, and starts this run's. */
int ls_folder_begin(ls_trainer *trainer, ls_error *err);
/* Not collective. Writes a whole file in the folder, however slow the disk. */
int ls_folder_write(const ls_trainer *trainer, const char *name, const char *text, ls_error *err);

/* ---- loop.c ---- */

/* Returns LOCKSTEP_STOPPED after a request to stop. */
int ls_train_loop(ls_trainer *trainer, ls_error *err);

/* ---- status.c: these are collective ---- */

int ls_say_setup(ls_trainer *trainer, ls_error *err);
int ls_watch_for_straggler(ls_trainer *trainer, ls_error *err);
int ls_write_summary(ls_trainer *trainer, ls_error *err);

#endif
