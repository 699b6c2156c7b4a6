/* print_draws.c: what a run draws in its first epoch, so that PyTorch can be given the same.
 *
 *   print_draws COUNT HEIGHT WIDTH KEY=VALUE...
 *
 * Line n has step n's mixing, and then the top, bottom, left and right of what sample n loses.
 */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/augment.h"
#include "optim/mixing.h"

static void print_line(const ls_settings *settings, ls_shape shape, int64_t n) {
    ls_control control = {.key = ls_epoch_key(settings->training.seed, 0)};
    ls_augmentation augment = {.erase = (float)settings->data.augment.erase};
    ls_mixing mixing = ls_draw_mixing(&settings->training, shape, control.key, n);
    ls_hole hole = ls_draw_for(&augment, &shape, &control, n).holes[1];
    printf("%.9g %.9g %d %d %d %d %d %d %d %d\n", mixing.share, mixing.blend, mixing.top,
           mixing.bottom, mixing.left, mixing.right, (int)hole.rows.first, (int)hole.rows.end,
           (int)hole.columns.first, (int)hole.columns.end);
}

int main(int count, char **words) {
    ls_settings settings;
    ls_pool pool = {0};
    ls_error err;
    if (count < 4) return 2;
    lockstep_strings overrides = {(const char *const *)words + 4, count - 4};
    ls_shape shape = {1, strtoll(words[2], NULL, 10), strtoll(words[3], NULL, 10), 1};
    int status = ls_settings_read(&settings, NULL, NULL, overrides, &pool, &err);
    for (int64_t n = 0; !status && n < strtoll(words[1], NULL, 10); n++)
        print_line(&settings, shape, n);
    ls_pool_free(&pool);
    return status;
}
