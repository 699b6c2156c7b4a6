/* schedule.h: a run's length, and each step's learning rate. Steps and epochs count from 0. */
#ifndef LS_OPTIM_SCHEDULE_H
#define LS_OPTIM_SCHEDULE_H

#include "config/settings.h"

typedef struct {
    const ls_training_settings *training;
    int64_t steps_per_epoch, steps, epochs;
} ls_schedule;

ls_schedule ls_schedule_make(const ls_settings *settings, int64_t samples);
double ls_learning_rate(const ls_schedule *schedule, int64_t step);

#endif
