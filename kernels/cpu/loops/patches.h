/* patches.h: finds the inputs under a convolution's outputs where they lie.
 *
 * A patch is the window under one output pixel, in the order of a row of weights. It is made of
 * runs, which are adjacent in memory: a tap's channels, or a whole row of taps. Only a run that is
 * partly padding is copied.
 */
#ifndef LS_KERNELS_CPU_LOOPS_PATCHES_H
#define LS_KERNELS_CPU_LOOPS_PATCHES_H

#include "kernels/cpu/loops/product.h"

enum { DEPTH, DOWN, ACROSS, AXES };
enum { MOST_RUNS = 32 }; /* of a part */

typedef struct {
    int64_t inputs, outputs, taps, stride, dilation;
    int64_t padding;              /* may be negative */
    int64_t first, spacing, size; /* output i is at first + i * spacing of its tensor's size */
} patch_axis;

typedef struct {
    patch_axis axes[AXES];
    int64_t samples;
    int64_t channels, pitch; /* of a pixel: those of one group, and all */

    /* Set by find_runs. */
    int64_t pixels, runs, run_taps, run; /* a run's length is in values */
    bool is_one_row; /* each patch is just the next pixel, as in a linear layer */
    bool in_words;   /* a run of an odd length is read with one value more */
} patch_layout;

patch_layout forward_patches(const ls_kernel_desc *desc) PER_VARIANT(forward_patches);
void find_runs(patch_layout *layout, bool in_words) PER_VARIANT(find_runs);

/* Some runs of each patch, or some values of one. */
typedef struct {
    ls_span runs, values;
} patch_part;

/* The first of the equal parts that have at most `values`, which is even. */
patch_part first_part(const patch_layout *layout, int64_t values) PER_VARIANT(first_part);
/* Past the last one, it has no runs. */
patch_part next_part(const patch_layout *layout, patch_part first, patch_part part)
    PER_VARIANT(next_part);

static inline int64_t part_values(patch_part part) {
    return ls_length(part.runs) * ls_length(part.values);
}

/* A run's first tap along each axis. */
void taps_of_run(int64_t taps[AXES], const patch_layout *layout, int64_t run)
    PER_VARIANT(taps_of_run);

/* Goes through a part of the patches, pixel by pixel. */
typedef struct {
    const patch_layout *layout;
    const element *source;
    patch_part part;
    element *zeros, *copies;
    ls_span inner[AXES]; /* the outputs whose runs can all be read in place */
    int64_t offsets[MOST_RUNS], reach[MOST_RUNS][AXES];
    int64_t sample, at[AXES];

    run_table runs[MOST_RUNS];
    int64_t outputs[MOST_TILE_ROWS]; /* each pixel's place in its tensor */
} patch_reader;

/* The floats of space that a reader of this part takes. */
int64_t reader_floats(const patch_layout *layout, patch_part part) PER_VARIANT(reader_floats);
void open_reader(patch_reader *reader, const patch_layout *layout, const element *source,
                 patch_part part, void *space) PER_VARIANT(open_reader);
void seek_pixel(patch_reader *reader, int64_t pixel) PER_VARIANT(seek_pixel);
/* Finds the runs of the next `count` pixels. Rows after those, up to `rows`, repeat the last. */
void read_patches(patch_reader *reader, int count, int rows) PER_VARIANT(read_patches);

#endif
