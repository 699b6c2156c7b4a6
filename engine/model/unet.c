/* Group norm mixes no samples, so a micro-batch may be one patch, and each rank can have its own.
 */
#include "model/unet.h"

enum { FIRST_WIDTH = 16, MOST_POOLS = 4, LEAST_POOLED = 8 };

static void write_block(char *text, size_t size, const char *name, int width) {
    for (int i = 1; i <= 2; i++)
        ls_append(text, size,
                  "{conv: {name: %s.conv%d, out: %d, kernel: 3, padding: 1, bias: false}}, "
                  "{groupnorm: {name: %s.norm%d, groups: 8}}, relu, ",
                  name, i, width, name, i);
}

/* As in nnU-Net, an axis that has become short is pooled no further. */
static void write_level(char *text, size_t size, int level, ls_size extent, int axes) {
    char factors[32] = "";
    bool pools = false;
    for (int axis = LS_SPACE_AXES - axes; axis < LS_SPACE_AXES; axis++) {
        int factor = extent.at[axis] >= LEAST_POOLED ? 2 : 1;
        ls_append(factors, sizeof factors, "%s%d", *factors ? ", " : "", factor);
        extent.at[axis] = ls_ceil_div(extent.at[axis], factor);
        pools |= factor > 1;
    }
    int width = FIRST_WIDTH << level;
    write_block(text, size, "down", width);
    if (!pools || level == MOST_POOLS) return;
    ls_append(text, size, "{concat: {name: deeper, layers: [{maxpool: {kernel: [%s]}}, ", factors);
    write_level(text, size, level + 1, extent, axes);
    ls_append(text, size,
              "{conv_transpose: {name: grow, out: %d, kernel: [%s], stride: [%s]}}]}}, ", width,
              factors, factors);
    write_block(text, size, "up", width);
}

void ls_write_unet(char *text, size_t size, const ls_sample_form *form) {
    *text = '\0';
    ls_append(text, size, "[");
    write_level(text, size, 0, ls_size_of(form), (int)ls_max(form->axes, 1));
    ls_append(text, size, "{conv: {name: head, out: classes, kernel: 1}}]");
}
