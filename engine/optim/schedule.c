#include "optim/schedule.h"

#include <math.h>

ls_schedule ls_schedule_make(const ls_settings *settings, int64_t samples) {
    const ls_training_settings *training = &settings->training;
    int64_t per_epoch = settings->data.drop_last ? samples / training->batch_size
                                                 : ls_ceil_div(samples, training->batch_size);
    int64_t steps = training->steps ? training->steps : ls_times(training->epochs, per_epoch);
    return (ls_schedule){training, per_epoch, steps, ls_ceil_div(steps, per_epoch)};
}

double ls_warmup_steps(const ls_schedule *schedule) {
    return rint(schedule->training->warmup_epochs * (double)schedule->steps_per_epoch);
}

double ls_learning_rate(const ls_schedule *schedule, int64_t step, const ls_plateau *plateau) {
    const ls_training_settings *training = schedule->training;
    double t = (double)step, warmup = ls_warmup_steps(schedule), rate = training->learning_rate;
    if (t < warmup) return rate * (t + 1) / warmup;
    double done = t - warmup, all = (double)schedule->steps - warmup;
    switch (training->schedule) {
    case LS_CONSTANT: break;
    case LS_COSINE: return rate * (1 + cos(M_PI * done / all)) / 2;
    case LS_LINEAR: return rate * (1 - done / all);
    case LS_POLYNOMIAL: return rate * pow(1 - done / all, training->poly_power);
    case LS_PLATEAU: return rate * pow(training->decay_factor, (double)plateau->cuts);
    case LS_STEP_DECAY:
        for (int i = 0; i < training->decay_epochs.count; i++)
            if (t >= training->decay_epochs.items[i] * (double)schedule->steps_per_epoch)
                rate *= training->decay_factor;
    }
    return rate;
}

int64_t ls_plateau_patience(const ls_training_settings *training) {
    enum { PYTORCHS = 10 };
    if (training->plateau_patience >= 0) return training->plateau_patience;
    return training->patience ? ls_min(PYTORCHS, (training->patience - 1) / 2) : PYTORCHS;
}

void ls_plateau_follow(ls_plateau *plateau, const ls_training_settings *training, double badness) {
    const double least_gain = 1e-4;
    if (isfinite(badness) &&
        (!plateau->has_best || badness < plateau->best - least_gain * fabs(plateau->best)))
        *plateau = (ls_plateau){true, badness, .cuts = plateau->cuts};
    else if (++plateau->flat_epochs > ls_plateau_patience(training))
        *plateau = (ls_plateau){plateau->has_best, plateau->best, .cuts = plateau->cuts + 1};
}
