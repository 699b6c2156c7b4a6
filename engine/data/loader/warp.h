/* warp.h: flips and turns in the plane, of which an input and its mask share one draw. */
#ifndef LS_DATA_LOADER_WARP_H
#define LS_DATA_LOADER_WARP_H

#include "config/settings.h"

/* A zeroed one moves nothing. */
typedef struct {
    bool mirrored, upside_down;
    int quarter_turns;
    double radians;
} ls_pose;

static inline bool ls_warps(const ls_augment_settings *augment) {
    return augment->vertical_flip || augment->rotate90 || augment->rotate > 0;
}

static inline bool ls_moves(ls_pose pose) {
    return pose.mirrored || pose.upside_down || pose.quarter_turns || pose.radians != 0;
}

/* `key` is the epoch's. */
ls_pose ls_draw_pose(const ls_augment_settings *augment, uint64_t key, int64_t sample);

/* Planes whose pixels have their channels together. The centres of `from` and `to` meet. */
typedef struct {
    int64_t planes, channels;
    ls_pair from, to;
    ls_dtype dtype;
    bool blends; /* four pixels, and does not take the nearest */
} ls_warping;

/* What lies outside `from` is zero. */
void ls_warp(void *to, const void *from, const ls_warping *how, ls_pose pose);

#endif
