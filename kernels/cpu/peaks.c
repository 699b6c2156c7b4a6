/* peaks.c: the most that the threads can compute and move. Each is the best of a few tries, since
 * whatever else runs can only slow one. */
#include "base/clock.h"
#include "kernels/cpu/device.h"
#include "kernels/cpu/parallel.h"

enum { TRIES = 5, ROUNDS = 200000 };
#define LEAST_BYTES (16 * LS_MIB) /* passed over in a try */

typedef struct {
    const ls_loops *loops;
    char *memory;
    int64_t bytes, passes;
    double *operations; /* of each part */
} peak_trial;

static void multiply_task(const void *context, int part, int parts) {
    (void)parts;
    const peak_trial *trial = context;
    double operations = trial->loops->multiply_at_peak(ROUNDS);
    if (!part) *trial->operations = operations;
}

static void move_task(const void *context, int part, int parts) {
    const peak_trial *trial = context;
    ls_span mine = ls_share(trial->bytes / LS_ALIGNMENT, part, parts);
    for (int64_t pass = 0; pass < trial->passes; pass++)
        trial->loops->pass_over(trial->memory + mine.first * LS_ALIGNMENT,
                                (mine.end - mine.first) * LS_ALIGNMENT);
}

static double least_seconds(int threads, ls_task *task, const peak_trial *trial) {
    double least = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double started = ls_now();
        ls_parallel(threads, task, trial);
        least = fmin(least, ls_now() - started);
    }
    return least;
}

ls_peaks ls_cpu_measure_peaks(ls_device *device, void *memory, int64_t bytes) {
    double operations = 0;
    peak_trial trial = {device->loops, memory, bytes, ls_ceil_div(LEAST_BYTES, bytes), &operations};
    int threads = device->threads, callers_team = ls_set_team(threads);
    double multiplying = least_seconds(threads, multiply_task, &trial);
    double moving = least_seconds(threads, move_task, &trial);
    ls_set_team(callers_team);
    return (ls_peaks){threads * operations / multiplying,
                      2 * (double)(bytes * trial.passes) / moving};
}
