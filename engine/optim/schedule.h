/* schedule.h: a run's length, and each step's learning rate. Steps and epochs count from 0. */
#ifndef LS_OPTIM_SCHEDULE_H
#define LS_OPTIM_SCHEDULE_H

#include "config/settings.h"

typedef struct {
    const ls_training_settings *training;
    int64_t steps_per_epoch, steps, epochs;
} ls_schedule;

/* As PyTorch's ReduceLROnPlateau. Checkpoints hold it as it is, and it starts zeroed. */
typedef struct {
    int64_t has_best;
    double best;
    int64_t flat_epochs, cuts;
} ls_plateau;

ls_schedule ls_schedule_make(const ls_settings *settings, int64_t samples);
double ls_warmup_steps(const ls_schedule *schedule);
double ls_learning_rate(const ls_schedule *schedule, int64_t step, const ls_plateau *plateau);
/* Unless it is set, it leaves a run with `patience` the time to gain from a cut. */
int64_t ls_plateau_patience(const ls_training_settings *training);
/* Takes an epoch's figure, for which less is better. */
void ls_plateau_follow(ls_plateau *plateau, const ls_training_settings *training, double badness);

#endif
