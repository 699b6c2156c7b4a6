#include "commands/selftest.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "kernels/random.h"
#include "run/inference.h"
#include "run/session.h"
#include "run/step.h"
#include "run/weights.h"

/* Rounding gives about 1e-6. One ReLU that rounding tips the other way gives up to 1e-3. */
#define SCORE_TOLERANCE 1e-4
#define GRADIENT_TOLERANCE 5e-3
enum { TIMED_SUMS = 3 };

extern const ls_embedded ls_doctor_configs[];

static bool says_where(const char *override) {
    static const char *const keys[] = {"backend", "threads", "timeout", "host", "device"};
    ls_phrase key = ls_phrase_of("%.*s", (int)strcspn(override, "="), override);
    const char *dot = strchr(key.text, '.');
    for (int i = 0; i < LS_COUNT(keys); i++)
        if (!strcmp(dot ? dot + 1 : key.text, keys[i])) return true;
    return false;
}

int ls_self_test_settings(ls_settings *settings, lockstep_strings overrides, ls_pool *pool,
                          ls_error *err) {
    for (int i = 0; i < overrides.count; i++)
        if (!says_where(overrides.items[i]))
            return LS_REFUSE(err,
                             "doctor has no use for '%.64s'; it takes backend, threads, timeout, "
                             "memory.host and memory.device",
                             overrides.items[i]);
    return ls_settings_read(settings, ls_doctor_configs->text, "the self-test", overrides, pool,
                            err);
}

/* One back end's answers. */
typedef struct {
    ls_session session;
    float *scores, *before, *after; /* the last two are the flat parameters */
} trial;

static void invent_batch(ls_batch *batch, const ls_session *session) {
    const ls_problem *problem = &session->problem;
    int64_t count = session->plan.rank_samples, first = problem->rank * count;
    int64_t bytes = ls_sample_bytes(&problem->training.form);
    for (int64_t i = 0; i < count * bytes; i++)
        ((uint8_t *)batch->inputs)[i] = (uint8_t)ls_random(0, first * bytes + i);
    for (int64_t n = 0; n < count; n++) {
        batch->ids[n] = first + n;
        ((int32_t *)batch->targets)[n] = (int32_t)((first + n) % session->network.outputs);
    }
    batch->samples = count * problem->ranks;
}

static int fetch_weights(float **weights, ls_session *session, ls_error *err) {
    int64_t count = session->network.elements;
    LS_TRY(LS_NEW(*weights, count, &session->pool, err));
    return ls_runner_get_all(&session->runner, *weights, LS_IN_WEIGHTS, 4 * count, err);
}

static int run_trial(trial *run, ls_error *err) {
    static const int64_t no_updates[LS_TRAINING_PHASES];
    ls_session *session = &run->session;
    ls_runner *runner = &session->runner;
    LS_TRY(ls_session_for_training(session, true, err));
    LS_TRY(ls_session_start(session, NULL, err));
    LS_TRY(ls_runner_put_all(runner, LS_IN_BLOCKS, session->plan.blocks,
                             session->plan.block_count * LS_SIZEOF(ls_block), err));
    LS_TRY(ls_weights_load(runner, &session->weights, 0, err));
    LS_TRY(fetch_weights(&run->before, session, err));
    ls_batch *batch = &runner->batches[0];
    invent_batch(batch, session);

    int64_t scores = session->plan.rank_samples * session->network.outputs;
    LS_TRY(LS_NEW(run->scores, scores, &session->pool, err));
    LS_TRY(ls_infer(runner, batch, session->plan.rank_samples, err));
    memcpy(run->scores, runner->transfers[LS_FOR_SCORES], (size_t)scores * sizeof(float));

    ls_step step = {batch, .learning_rate = 1, .loss_scale = 1, .updates = no_updates};
    ls_step_outcome outcome;
    LS_TRY(ls_step_begin(runner, &step, err));
    LS_TRY(ls_step_finish(&outcome, runner, &step, err));
    return fetch_weights(&run->after, session, err);
}

/* How far `got` is from `wanted`, as a share of how far that is from `origin`, or from zero. */
static double difference(const float *got, const float *wanted, const float *origin, ls_span span) {
    double error = 0, size = 0;
    for (int64_t i = span.first; i < span.end; i++) {
        error += pow((double)got[i] - wanted[i], 2);
        size += pow((double)wanted[i] - (origin ? origin[i] : 0), 2);
    }
    return isfinite(error / size) ? sqrt(error / size) : INFINITY;
}

static int refuse_kernels(const trial *real, const char *what, double by, ls_error *err) {
    return LS_FAIL(err,
                   "self-test: on %s, %s differ from the reference's by %.1e; check that "
                   "hardware, and the versions of its driver and libraries",
                   real->session.machine.facts.name, what, by);
}

static int compare_scores(ls_self_test *test, const trial *real, const trial *reference,
                          ls_error *err) {
    ls_span all = {0, real->session.plan.rank_samples * real->session.network.outputs};
    test->scores = difference(real->scores, reference->scores, NULL, all);
    return test->scores <= SCORE_TOLERANCE ? 0
                                           : refuse_kernels(real, "the scores", test->scores, err);
}

static int compare_gradients(ls_self_test *test, const trial *real, const trial *reference,
                             ls_error *err) {
    const ls_network *network = &real->session.network;
    const char *worst = "";
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        double by = difference(real->after, reference->after, reference->before,
                               (ls_span){parameter->first, parameter->first + parameter->count});
        if (by > test->gradients) test->gradients = by, worst = parameter->name;
    }
    if (test->gradients <= GRADIENT_TOLERANCE) return 0;
    return refuse_kernels(real, ls_phrase_of("the gradients of %s", worst).text, test->gradients,
                          err);
}

static int sum_once(double *seconds, ls_runner *runner, uint32_t *values, int64_t count,
                    ls_error *err) {
    const ls_collectives *with = &runner->collectives;
    int64_t barrier = 0;
    for (int64_t i = 0; i < count; i++)
        values[i] = (uint32_t)ls_random(1, i) * (uint32_t)(runner->problem->rank + 1);
    LS_TRY(ls_runner_put_all(runner, LS_IN_SUMS, values, 4 * count, err));
    LS_TRY(ls_comm_combine(runner->comm, &barrier, 1, LS_SUM, err));
    double started = ls_now();
    LS_TRY(ls_runner_begin_sums(runner, err));
    LS_TRY(with->all_reduce(with->context, runner->regions[LS_IN_SUMS], count, LS_SUM_INT32, err));
    LS_TRY(ls_runner_end_sums(runner, err));
    LS_TRY(ls_runner_wait(runner, err));
    *seconds = fmin(*seconds, ls_now() - started);
    return ls_runner_get_all(runner, values, LS_IN_SUMS, 4 * count, err);
}

/* Rank r adds r + 1 times a row of random numbers, so every rank knows the sum. */
static int check_sums(ls_self_test *test, ls_session *session, ls_error *err) {
    int64_t ranks = session->problem.ranks, count = session->network.learned[LS_FIRST_PHASE];
    uint32_t *values, factor = (uint32_t)(ranks * (ranks + 1) / 2);
    int64_t wrong = 0;
    double seconds = INFINITY;
    LS_TRY(LS_NEW(values, count, &session->pool, err));
    for (int round = 0; round < TIMED_SUMS; round++) {
        LS_TRY(sum_once(&seconds, &session->runner, values, count, err));
        for (int64_t i = 0; i < count; i++)
            wrong += values[i] != (uint32_t)ls_random(1, i) * factor;
    }
    int status = wrong ? LS_FAIL(err,
                                 "self-test: %" PRId64 " values of a sum over the ranks are "
                                 "wrong; check the network and the hosts' memory",
                                 wrong)
                       : 0;
    LS_TRY(ls_comm_agree(session->job->comm, status, err));
    test->sum_bytes = 4 * count;
    test->sum_seconds = seconds;
    return 0;
}

/* The order finds the cause: a bad rank or a bad sum would spoil every rank's gradients. */
static int run_both(ls_self_test *test, trial *real, trial *reference, ls_error *err) {
    ls_comm *comm = real->session.job->comm;
    LS_TRY(run_trial(real, err));
    if (ls_comm_ranks(comm) > 1) LS_TRY(check_sums(test, &real->session, err));
    LS_TRY(run_trial(reference, err));
    LS_TRY(ls_comm_agree(comm, compare_scores(test, real, reference, err), err));
    return ls_comm_agree(comm, compare_gradients(test, real, reference, err), err);
}

int ls_self_test_run(ls_self_test *test, lockstep_job *job, const ls_settings *settings,
                     ls_error *err) {
    *test = LS_UNTESTED;
    trial real = {.session = {.job = job, .settings = *settings}};
    real.session.settings.training.batch_size =
        settings->training.micro_batch * lockstep_job_ranks(job);
    trial reference = real;
    reference.session.settings.run.backend = LS_REFERENCE;
    reference.session.settings.memory.host = 0; /* the cap is for one trial, and both are open */
    int status = run_both(test, &real, &reference, err);
    ls_session_close(&reference.session);
    ls_session_close(&real.session);
    if (status != LOCKSTEP_NO_FIT) return status;
    /* The planner's advice names keys that doctor does not take. */
    char *advice = strstr(err->message, " The largest parts");
    if (advice) *advice = 0;
    ls_append(err->message, sizeof err->message,
              " The self-test was not run; give it a higher cap");
    return status;
}
