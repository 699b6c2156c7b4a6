/* error.h: how a failure is described and passed up. */
#ifndef LS_BASE_ERROR_H
#define LS_BASE_ERROR_H

#include "lockstep.h"

typedef lockstep_error ls_error;

#define LS_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void ls_error_set(ls_error *err, int status, const char *format, ...) LS_PRINTF(3);
/* Puts "PLACE: " before the message, for a caller that knows where the cause lies. */
void ls_error_place(ls_error *err, const char *format, ...) LS_PRINTF(2);

/* Each fills `err` and yields its status, in a way that static analysis can follow. */
#define LS_ERROR(err, status, ...) (ls_error_set(err, status, __VA_ARGS__), (int)(status))
#define LS_FAIL(err, ...) LS_ERROR(err, LOCKSTEP_FAILED, __VA_ARGS__)
#define LS_REFUSE(err, ...) LS_ERROR(err, LOCKSTEP_BAD_INPUT, __VA_ARGS__)

/* The one macro that hides a jump. Use it only where returning leaks nothing: what was acquired
 * belongs to a pool, or to an object that the caller closes whether or not its opening failed. */
#define LS_TRY(call)                       \
    do {                                   \
        int try_status = (call);           \
        if (try_status) return try_status; \
    } while (0)

#endif
