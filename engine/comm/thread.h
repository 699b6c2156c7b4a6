/* thread.h: small threads that take no signals, which are for the program's own threads. */
#ifndef LS_COMM_THREAD_H
#define LS_COMM_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"

#define LS_THREAD_STACK_BYTES (256 * LS_KIB)

static inline int ls_thread_start(pthread_t *thread, void *(*body)(void *), void *context,
                                  ls_error *err) {
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    int code = pthread_attr_init(&attributes);
    if (!code) {
        code = pthread_attr_setstacksize(&attributes, LS_THREAD_STACK_BYTES);
        if (!code) code = pthread_attr_setsigmask_np(&attributes, &all);
        if (!code) code = pthread_create(thread, &attributes, body, context);
        pthread_attr_destroy(&attributes);
    }
    return code ? LS_FAIL(err, "cannot start a thread: %s; check ulimit -u", strerror(code)) : 0;
}

#endif
