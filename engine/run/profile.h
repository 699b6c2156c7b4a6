/* profile.h: where a rank's time goes. Each function accepts a NULL profile. */
#ifndef LS_RUN_PROFILE_H
#define LS_RUN_PROFILE_H

#include <jansson.h>
#include <stdio.h>

#include "base/log.h"
#include "kernels/cost.h"

typedef enum {
    LS_STEPPING, /* includes the next two */
    LS_WAITING_FOR_DATA,
    LS_WAITING_FOR_RANKS,
    LS_VALIDATING,
    LS_SAVING,
    LS_ACTIVITIES
} ls_activity;

typedef struct {
    double seconds;
    ls_peaks least; /* the seconds that its launches need, under the limit that binds each */
} ls_kernel_time;

typedef struct {
    bool fine; /* each training kernel is timed, which stops a device from running ahead */
    double origin;
    double activities[LS_ACTIVITIES];
    ls_kernel_time kernels[LS_KERNEL_KINDS];
    ls_peaks peaks; /* for whoever runs the kernels to set */
    double operations;
    FILE *trace;
    int64_t events;
} ls_profile;

/* Starts the clock. `trace_path` may be NULL. */
int ls_profile_open(ls_profile *profile, bool fine, const char *trace_path, ls_error *err);
void ls_profile_close(ls_profile *profile);

static inline bool ls_profile_is_fine(const ls_profile *profile) {
    return profile && profile->fine;
}

/* Each counts the time from `started` until now. */
void ls_profile_activity(ls_profile *profile, ls_activity activity, double started);
void ls_profile_kernel(ls_profile *profile, const ls_kernel_desc *desc, ls_cost cost,
                       const char *layer, const char *engine, double started);

/* Of stepping, what was not waiting. */
double ls_profile_computing(const ls_profile *profile);

/* Seconds by activity, and by kernel kind. */
json_t *ls_profile_activities_json(const ls_profile *profile);
json_t *ls_profile_kernels_json(const ls_profile *profile);
/* The peaks, and how near the steps and each kind of kernel came to them; or null. */
json_t *ls_profile_limits_json(const ls_profile *profile);
/* `engines` has a list of names for each layer. */
void ls_profile_say(const ls_profile *profile, json_t *engines, const ls_log *log);

#endif
