/* profile.h: where a rank's time goes. Each function accepts a NULL profile. */
#ifndef LS_RUN_PROFILE_H
#define LS_RUN_PROFILE_H

#include <jansson.h>
#include <stdio.h>

#include "base/log.h"
#include "kernels/kernel.h"

typedef enum {
    LS_STEPPING, /* includes the next two */
    LS_WAITING_FOR_DATA,
    LS_WAITING_FOR_RANKS,
    LS_VALIDATING,
    LS_SAVING,
    LS_ACTIVITIES
} ls_activity;

typedef struct {
    bool fine; /* each training kernel is timed, which stops a device from running ahead */
    double origin;
    double activities[LS_ACTIVITIES], kernels[LS_KERNEL_KINDS];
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
void ls_profile_kernel(ls_profile *profile, ls_kernel_kind kind, const char *layer,
                       const char *engine, double started);

/* Of stepping, what was not waiting. */
double ls_profile_computing(const ls_profile *profile);

/* Seconds by activity, and by kernel kind. */
json_t *ls_profile_activities_json(const ls_profile *profile);
json_t *ls_profile_kernels_json(const ls_profile *profile);
/* `engines` has a list of names for each layer. */
void ls_profile_say(const ls_profile *profile, json_t *engines, const ls_log *log);

#endif
