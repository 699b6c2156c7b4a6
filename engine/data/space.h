/* space.h: sizes and boxes in a volume. An image has a depth of 1, and a signal a height of 1 too.
 */
#ifndef LS_DATA_SPACE_H
#define LS_DATA_SPACE_H

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"

enum { LS_DEPTH, LS_HEIGHT, LS_WIDTH, LS_SPACE_AXES };

typedef struct {
    int64_t at[LS_SPACE_AXES];
} ls_size;

typedef struct {
    ls_size start, size;
} ls_box;

// NOLINTNEXTLINE(bugprone-macro-parentheses): a variable's name takes none
#define LS_EACH_AXIS(axis) for (int axis = 0; axis < LS_SPACE_AXES; axis++)

static inline int64_t ls_volume_of(ls_size size) {
    return ls_times(ls_times(size.at[LS_DEPTH], size.at[LS_HEIGHT]), size.at[LS_WIDTH]);
}

static inline bool ls_equal_sizes(ls_size a, ls_size b) {
    return !memcmp(&a, &b, sizeof a);
}

/* Its size is 0 along any axis where they do not meet. */
static inline ls_box ls_common_box(ls_box a, ls_box b) {
    ls_box common;
    LS_EACH_AXIS(k) {
        int64_t end = ls_min(a.start.at[k] + a.size.at[k], b.start.at[k] + b.size.at[k]);
        common.start.at[k] = ls_max(a.start.at[k], b.start.at[k]);
        common.size.at[k] = ls_max(end - common.start.at[k], 0);
    }
    return common;
}

/* Goes through a box in pieces of at most `step`. Start with a zeroed piece. */
static inline bool ls_next_piece(ls_box *piece, ls_box whole, ls_size step) {
    int k = LS_WIDTH;
    if (!piece->size.at[LS_WIDTH]) {
        piece->start = whole.start;
    } else {
        while (k >= 0 &&
               (piece->start.at[k] += step.at[k]) >= whole.start.at[k] + whole.size.at[k]) {
            piece->start.at[k] = whole.start.at[k];
            k--;
        }
    }
    *piece = ls_common_box((ls_box){piece->start, step}, whole);
    return k >= 0 && ls_volume_of(whole.size) > 0;
}

/* The number of a pixel of the box, counted row by row. */
static inline int64_t ls_pixel_in(ls_box box, int64_t z, int64_t y, int64_t x) {
    const int64_t *start = box.start.at, *size = box.size.at;
    return ((z - start[LS_DEPTH]) * size[LS_HEIGHT] + y - start[LS_HEIGHT]) * size[LS_WIDTH] + x -
           start[LS_WIDTH];
}

#define LS_EACH_ROW(z, y, box)                                                             \
    for (int64_t z = (box).start.at[0]; (z) < (box).start.at[0] + (box).size.at[0]; (z)++) \
        for (int64_t y = (box).start.at[1]; (y) < (box).start.at[1] + (box).size.at[1]; (y)++)

/* "[4,64,64]", as a setting is written. */
static inline ls_phrase ls_size_text(ls_size size, int axes) {
    ls_phrase phrase = {"["};
    for (int k = LS_SPACE_AXES - axes; k < LS_SPACE_AXES; k++)
        ls_append(phrase.text, sizeof phrase.text, "%" PRId64 "%c", size.at[k],
                  k == LS_WIDTH ? ']' : ',');
    return phrase;
}

#endif
