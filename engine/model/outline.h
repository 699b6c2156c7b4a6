/* outline.h: what a model's layers say of its data, before there is any to build them for. */
#ifndef LS_MODEL_OUTLINE_H
#define LS_MODEL_OUTLINE_H

#include "config/settings.h"

typedef struct {
    int axes;         /* that a window's list of sizes has, or 0 if none is a list */
    bool ends_pixels; /* some layer makes a vector of a sample */
    bool convolves, shrinks, grows;
} ls_outline;

/* Layers that cannot be read are passed over here, and refused when they are built. */
ls_outline ls_outline_of(const ls_yaml *layers);

/* Convolutions alone may also be a classifier, which shrinks a sample to one pixel. */
static inline bool ls_answers_each_pixel(ls_outline outline) {
    return outline.convolves && !outline.ends_pixels && (outline.grows || !outline.shrinks);
}

#endif
