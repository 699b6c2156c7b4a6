/* selftest.h: a small network on this job's back end, held to the reference; and a known sum. */
#ifndef LS_COMMANDS_SELFTEST_H
#define LS_COMMANDS_SELFTEST_H

#include "comm/job.h"
#include "config/settings.h"

/* A difference is a norm, as a share of the reference's. Each is -1 until it has been measured. */
typedef struct {
    double scores;    /* on this rank's samples */
    double gradients; /* of the tensor that differs most, after the sum over ranks */
    int64_t sum_bytes;
    double sum_seconds; /* of one all-reduce; 0 in a job of one rank */
} ls_self_test;

#define LS_UNTESTED ((ls_self_test){.scores = -1, .gradients = -1})

/* The self-test's settings, with the overrides that say where it runs. */
int ls_self_test_settings(ls_settings *settings, lockstep_strings overrides, ls_pool *pool,
                          ls_error *err);
/* Collective. */
int ls_self_test_run(ls_self_test *test, lockstep_job *job, const ls_settings *settings,
                     ls_error *err);

#endif
