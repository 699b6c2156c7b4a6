#include "optim/schedule.h"

#include <math.h>

ls_schedule ls_schedule_make(const ls_settings *settings, int64_t samples) {
    const ls_training_settings *training = &settings->training;
    int64_t per_epoch = settings->data.drop_last ? samples / training->batch_size
                                                 : ls_ceil_div(samples, training->batch_size);
    int64_t steps = training->steps ? training->steps : ls_times(training->epochs, per_epoch);
    return (ls_schedule){training, per_epoch, steps, ls_ceil_div(steps, per_epoch)};
}

double ls_learning_rate(const ls_schedule *schedule, int64_t step) {
    const ls_training_settings *training = schedule->training;
    double t = (double)step, per_epoch = (double)schedule->steps_per_epoch;
    double warmup = rint(training->warmup_epochs * per_epoch), rate = training->learning_rate;
    if (t < warmup) return rate * (t + 1) / warmup;
    if (training->schedule == LS_COSINE)
        return rate * (1 + cos(M_PI * (t - warmup) / ((double)schedule->steps - warmup))) / 2;
    for (int i = 0; training->schedule == LS_STEP_DECAY && i < training->decay_epochs.count; i++)
        if (t >= training->decay_epochs.items[i] * per_epoch) rate *= 0.1;
    return rate;
}
