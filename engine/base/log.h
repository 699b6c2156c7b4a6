/* log.h: how the engine speaks to its caller. Only rank 0's is heard. */
#ifndef LS_BASE_LOG_H
#define LS_BASE_LOG_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct {
    void (*on_message)(void *context, lockstep_level level, const char *line);
    bool (*on_progress)(void *context, const lockstep_progress *progress);
    void *context;
    atomic_bool stop_requested; /* on this rank */
} ls_log;

/* One message, without a final newline. */
void ls_say(const ls_log *log, lockstep_level level, const char *format, ...) LS_PRINTF(3);
void ls_show_progress(ls_log *log, const lockstep_progress *progress);
/* Progress through samples, with the rate and time left worked out from `started` (ls_now). */
void ls_show_samples(ls_log *log, const char *task, int64_t done, int64_t total, double started);

#endif
