#include "data/loader/warp.h"

#include "kernels/convert.h"
#include "kernels/random.h"

ls_pose ls_draw_pose(const ls_augment_settings *augment, uint64_t key, int64_t sample) {
    key = ls_key(key, LS_FOR_POSE, sample);
    return (ls_pose){augment->flip && ls_below(key, 0, 2),
                     augment->vertical_flip && ls_below(key, 1, 2),
                     augment->rotate90 ? (int)ls_below(key, 2, 4) : 0,
                     augment->rotate * M_PI / 180 * (2.0 * ls_uniform(key, 3) - 1)};
}

typedef struct {
    double y, x;
} point;

/* Where a step down, and a step across, go in the source. Quarter turns are exact. */
static void find_steps(point *down, point *across, ls_pose pose) {
    point turn = {sin(pose.radians), cos(pose.radians)};
    for (int i = 0; i < pose.quarter_turns; i++)
        turn = (point){turn.x, -turn.y};
    *down = pose.upside_down ? (point){-turn.x, turn.y} : (point){turn.x, -turn.y};
    *across = pose.mirrored ? (point){-turn.y, -turn.x} : turn;
}

static inline float value_at(const void *plane, const ls_warping *how, int64_t y, int64_t x,
                             int64_t c, ls_dtype dtype) {
    bool inside = (uint64_t)y < (uint64_t)how->from.h && (uint64_t)x < (uint64_t)how->from.w;
    return inside ? ls_load(plane, (y * how->from.w + x) * how->channels + c, dtype) : 0;
}

/* It saves a call to floor, for what is not far below zero. */
static inline int64_t whole_part(double value) {
    enum { LIFT = 1 << 26 };
    return (int64_t)(value + LIFT) - LIFT;
}

static inline void warp_row(void *to, const void *plane, const ls_warping *how, point start,
                            point across, bool blends, ls_dtype dtype) {
    float rounding = dtype == LS_U8 || dtype == LS_U16 ? 0.5F : 0;
    for (int64_t i = 0; i < how->to.w; i++) {
        point at = {start.y + (double)i * across.y, start.x + (double)i * across.x};
        int64_t y = whole_part(at.y + (blends ? 0 : 0.5)),
                x = whole_part(at.x + (blends ? 0 : 0.5));
        float below = (float)(at.y - (double)y), right = (float)(at.x - (double)x);
        for (int64_t c = 0; c < how->channels; c++) {
            float value = value_at(plane, how, y, x, c, dtype);
            if (blends) {
                float lower = value_at(plane, how, y + 1, x, c, dtype);
                value += right * (value_at(plane, how, y, x + 1, c, dtype) - value);
                lower += right * (value_at(plane, how, y + 1, x + 1, c, dtype) - lower);
                value += below * (lower - value) + rounding;
            }
            ls_store(to, i * how->channels + c, dtype, value);
        }
    }
}

void ls_warp(void *to, const void *from, const ls_warping *how, ls_pose pose) {
    point down, across;
    find_steps(&down, &across, pose);
    int64_t pixel = how->channels * ls_dtype_bytes(how->dtype);
    bool blends = how->blends && pose.radians != 0;
    for (int64_t row = 0; row < how->planes * how->to.h; row++) {
        const char *plane =
            (const char *)from + row / how->to.h * how->from.h * how->from.w * pixel;
        char *into = (char *)to + row * how->to.w * pixel;
        double y = (double)(row % how->to.h) - (double)(how->to.h - 1) / 2;
        double x = -(double)(how->to.w - 1) / 2;
        point start = {(double)(how->from.h - 1) / 2 + y * down.y + x * across.y,
                       (double)(how->from.w - 1) / 2 + y * down.x + x * across.x};
        if (how->dtype == LS_F32)
            warp_row(into, plane, how, start, across, blends, LS_F32);
        else
            warp_row(into, plane, how, start, across, blends, how->dtype);
    }
}
