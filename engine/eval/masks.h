/* masks.h: measures a model that answers for each pixel, and keeps a few of its answers to show. */
#ifndef LS_EVAL_MASKS_H
#define LS_EVAL_MASKS_H

#include "data/volume/tiles.h"
#include "eval/evaluate.h"

enum { LS_PREVIEWS = 4, LS_PREVIEW_SIDE = 160 };

/* Every `step`th pixel of a part of one plane. */
typedef struct {
    int64_t sample, step;
    ls_size start;
    ls_pair size; /* 0 for one that is not used */
} ls_preview;

/* A pixel is its class, one more than its last yes, or its first value. NaN is ignored. */
struct ls_previews {
    ls_preview places[LS_PREVIEWS];
    float pixels[LS_PREVIEWS][2][LS_PREVIEW_SIDE * LS_PREVIEW_SIDE]; /* true, and predicted */
};

/* Collective. Fills this rank's board, and any previews. */
int ls_evaluate_masks(ls_evaluation *evaluation, const char *task, ls_error *err);

#endif
