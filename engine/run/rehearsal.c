#include "run/rehearsal.h"

#include <malloc.h>

#include "run/engines.h"
#include "run/host_cap.h"
#include "run/inference.h"
#include "run/step.h"

enum { MOST_OVERRUNS = 2, MOST_SHORTAGES = 5, MOST_BANS = 16 };

/* Left free on a GPU that ran out. It doubles each time. */
#define FIRST_MARGIN (256 * LS_MIB)

static int open_loader(ls_loader **loader, ls_session *session, bool training, ls_error *err) {
    const ls_problem *problem = &session->problem;
    if (!(training ? problem->training.dataset : problem->inference.dataset)) return 0;
    ls_loader_request request = ls_plan_loader(problem, &session->plan.choices, training);
    ls_dataset *dataset = training || !session->inference ? session->training : session->inference;
    return ls_loader_open(loader, dataset, &request, err);
}

static int take_host_memory(ls_session *session, ls_error *err) {
    LS_TRY(ls_runner_open(&session->runner, &session->machine, &session->problem, &session->plan,
                          session->job->comm, err));
    LS_TRY(open_loader(&session->training_loader, session, true, err));
    if (session->network.input.masked)
        LS_TRY(ls_comm_reserve_exchange(session->job->comm, 1, err)); /* for a tile's scores */
    return open_loader(&session->inference_loader, session, false, err);
}

static int rehearse_alone(ls_engine_fault *fault, ls_runner *runner, ls_error *err) {
    LS_TRY(ls_runner_take_arena(runner, err));
    LS_TRY(ls_try_engines(fault, runner, err));
    if (*fault->engine.name) return 0;
    const ls_network *network = runner->problem->network;
    LS_TRY(ls_runner_put_all(runner, LS_IN_CONSTANTS, network->graph.held->constants,
                             ls_constant_bytes(network), err));
    if (runner->problem->training.used) LS_TRY(ls_step_rehearse_kernels(runner, err));
    return runner->problem->inference.used ? ls_infer_rehearse(runner, err) : 0;
}

static int append(lockstep_strings *list, const char *name, ls_pool *pool, ls_error *err) {
    const char **longer;
    LS_TRY(LS_NEW(longer, list->count + 1, pool, err));
    for (int i = 0; i < list->count; i++)
        longer[i] = list->items[i];
    longer[list->count] = name;
    *list = (lockstep_strings){longer, list->count + 1};
    return 0;
}

/* What one rank found wrong, all ban, or their results would differ. */
static int ban_engines(ls_session *session, const ls_engine_fault *mine, ls_setbacks *setbacks,
                       ls_error *err) {
    ls_comm *comm = session->job->comm;
    lockstep_strings *bans = &session->settings.run.ban_engines;
    ls_engine_fault *all;
    LS_TRY(LS_NEW(all, ls_comm_ranks(comm), &session->pool, err));
    LS_TRY(ls_comm_gather_to_all(comm, all, mine, sizeof *mine, err));
    for (int rank = 0; rank < ls_comm_ranks(comm); rank++) {
        const ls_engine_fault *fault = &all[rank];
        if (!*fault->engine.name || ls_is_banned(fault->engine, *bans)) continue;
        if (setbacks->bans++ == MOST_BANS)
            return ls_comm_agree(
                comm,
                LS_FAIL(err,
                        "on rank %d the engine %s %s, after %d others were banned; check the "
                        "hardware with 'lockstep doctor'",
                        rank, fault->engine.name, fault->cause, MOST_BANS),
                err);
        ls_say(&session->job->log, LOCKSTEP_WARNING,
               "on rank %d the engine %s %s; all ranks take the next one", rank, fault->engine.name,
               fault->cause);
        LS_TRY(append(bans, fault->engine.name, &session->pool, err));
    }
    return 0;
}

static void leave_more_room(ls_session *session, ls_setbacks *setbacks) {
    int64_t margin = FIRST_MARGIN << setbacks->shortages++;
    session->problem.surplus[LS_DEVICE] += margin;
    ls_say(&session->job->log, LOCKSTEP_NOTICE,
           "a GPU ran out of memory in the rehearsal; planning again, with %s more to spare",
           ls_bytes_text(margin).text);
}

static int refuse_overruns(ls_session *session, const int64_t *used, ls_error *err) {
    for (ls_side side = 0; side < LS_SIDES; side++)
        if (used[side] > session->problem.caps[side])
            ls_require_bytes(session, side, used[side] + LS_HEADROOM);
    ls_explanation subject = ls_session_explanation(session);
    return ls_explain_refusal(&subject, err);
}

/* If some rank has `used` more than a cap, adds what the estimate missed to the problem. */
static int check_caps(bool *fits, ls_session *session, int64_t *used, ls_setbacks *setbacks,
                      ls_error *err) {
    ls_problem *problem = &session->problem;
    LS_TRY(ls_comm_combine(session->job->comm, used, LS_SIDES, LS_GREATEST, err));
    *fits = true;
    for (ls_side side = 0; side < LS_SIDES; side++) {
        if (used[side] <= problem->caps[side]) continue;
        problem->surplus[side] += ls_max(0, used[side] - session->plan.bytes[side]) + LS_HEADROOM;
        *fits = false;
    }
    if (*fits) return 0;
    if (setbacks->overruns++ == MOST_OVERRUNS) return refuse_overruns(session, used, err);
    ls_say(&session->job->log, LOCKSTEP_NOTICE,
           "the libraries took more memory than estimated; planning again");
    return 0;
}

/* A program that calls Lockstep may hold much itself, which shows before the plan's is taken. */
static int check_beforehand(bool *fits, ls_session *session, ls_setbacks *setbacks, ls_error *err) {
    const ls_plan *plan = &session->plan;
    malloc_trim(0); /* what the search used */
    int64_t unplanned = ls_resident_bytes() - plan->parts[LS_HOST][LS_PART_LIBRARIES] -
                        plan->parts[LS_HOST][LS_PART_DATA];
    int64_t used[LS_SIDES] = {unplanned > 0 ? plan->bytes[LS_HOST] + unplanned : 0};
    return check_caps(fits, session, used, setbacks, err);
}

static int check_afterward(bool *fits, ls_session *session, int64_t earlier_peak,
                           ls_setbacks *setbacks, ls_error *err) {
    ls_plan *plan = &session->plan;
    ls_device_memory device;
    LS_TRY(ls_machine_measure(&device, &session->machine, err));
    /* A new peak includes what a library takes for one call and then frees. */
    int64_t peak = ls_peak_resident_bytes();
    int64_t used[LS_SIDES] = {(peak > earlier_peak ? peak : ls_resident_bytes()) + LS_HEADROOM,
                              device.used};
    LS_TRY(check_caps(fits, session, used, setbacks, err));
    int64_t unplanned = ls_max(0, used[LS_DEVICE] - plan->bytes[LS_DEVICE]);
    plan->parts[LS_DEVICE][LS_PART_LIBRARIES] += unplanned;
    plan->bytes[LS_DEVICE] += unplanned;
    return 0;
}

int ls_rehearse(bool *passed, ls_session *session, ls_setbacks *setbacks, ls_error *err) {
    ls_runner *runner = &session->runner;
    ls_comm *comm = session->job->comm;
    int64_t earlier_peak = ls_peak_resident_bytes();
    LS_TRY(check_beforehand(passed, session, setbacks, err));
    if (!*passed) return 0;
    *passed = false;
    LS_TRY(ls_comm_agree(comm, take_host_memory(session, err), err));
    if (session->problem.training.used || session->plan.choices.shard)
        LS_TRY(ls_runner_connect(runner, err));

    ls_engine_fault fault = {0};
    runner->alone = true;
    int status = rehearse_alone(&fault, runner, err);
    runner->alone = false;
    bool ran_out =
        status == LOCKSTEP_NO_FIT && runner->queues && setbacks->shortages < MOST_SHORTAGES;
    LS_TRY(ls_comm_agree(comm, ran_out ? 0 : status, err));
    int64_t any[] = {ran_out, *fault.engine.name != 0};
    LS_TRY(ls_comm_combine(comm, any, LS_COUNT(any), LS_GREATEST, err));
    if (any[0]) leave_more_room(session, setbacks);
    if (any[1]) LS_TRY(ban_engines(session, &fault, setbacks, err));
    if (any[0] || any[1]) return 0;

    if (session->problem.training.used)
        LS_TRY(ls_step_rehearse_sums(runner, err));
    else if (session->plan.choices.shard)
        LS_TRY(ls_infer(runner, &runner->batches[0], 1, err));
    return check_afterward(passed, session, earlier_peak, setbacks, err);
}
