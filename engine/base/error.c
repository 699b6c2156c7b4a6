#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ls_error_set(ls_error *err, int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
    err->shared = false;
}

void ls_error_place(ls_error *err, const char *format, ...) {
    char cause[sizeof err->message];
    memcpy(cause, err->message, sizeof cause);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message / 2, format, arguments);
    va_end(arguments);
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %.*s",
             (int)(sizeof cause - used - 3), cause);
}
