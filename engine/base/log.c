#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/locale.h"

void ls_say(const ls_log *log, lockstep_level level, const char *format, ...) {
    if (!log->on_message) return;
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    LS_USE_HOST_LOCALE;
    log->on_message(log->context, level, line);
}

void ls_show_progress(ls_log *log, const lockstep_progress *progress) {
    LS_USE_HOST_LOCALE;
    if (log->on_progress && !log->on_progress(log->context, progress)) log->stop_requested = true;
}

void ls_show_samples(ls_log *log, const char *task, int64_t done, int64_t total, double started) {
    double rate = (double)done / (ls_now() - started);
    lockstep_progress progress = {
        .task = task, .done = done, .total = total, .samples_per_second = rate};
    if (done && total) progress.seconds_left = (double)(total - done) / rate;
    ls_show_progress(log, &progress);
}
