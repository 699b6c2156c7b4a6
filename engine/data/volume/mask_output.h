/* mask_output.h: predict's answers for each pixel, streamed by one rank to its files. */
#ifndef LS_DATA_VOLUME_MASK_OUTPUT_H
#define LS_DATA_VOLUME_MASK_OUTPUT_H

#include "data/volume/tiles.h"
#include "data/volume/volumes.h"

typedef struct {
    const char *path;
    const ls_dataset *dataset;
    ls_subset subset;
    ls_answer_kind answer;
    int64_t outputs;
    const ls_classes *classes;
    ls_mask_record masks;
    ls_size piece;
} ls_mask_order;

/* One kind of output. The order must outlive it. */
typedef struct {
    /* Refuses to replace what is not its own. Sets `output` even if it fails, for closing. */
    int (*open)(void **output, const ls_mask_order *order, ls_error *err);
    int64_t (*bytes)(const ls_mask_order *order); /* of memory, at most */
    /* The piece's scores have become answers. `labels` is NULL for values, and otherwise has for
     * each pixel what its mask would hold. */
    int (*add)(void *output, const ls_scored_piece *piece, uint16_t *labels, ls_error *err);
    int (*publish)(void *output, ls_error *err);
    void (*close)(void *output); /* accepts NULL */
} ls_mask_format;

extern const ls_mask_format ls_masks_as_hdf5, ls_masks_as_npy, ls_masks_as_pngs;

static inline int64_t ls_labels_of_pixel(const ls_mask_order *order) {
    return order->answer == LS_ONE_CLASS ? 1 : order->outputs;
}

static inline bool ls_has_wide_labels(const ls_mask_order *order) {
    return order->answer == LS_ONE_CLASS &&
           ls_value_of_class(order->classes, order->outputs - 1) > UINT8_MAX;
}

/* In place. */
static inline void ls_narrow_labels(uint16_t *labels, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)labels)[i] = (uint8_t)labels[i];
}

#endif
