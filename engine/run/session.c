/* session.c: from a network to memory that is taken, rehearsed and known to fit. */
#include "run/session.h"

#include <malloc.h>
#include <string.h>

#include "plan/memory.h"
#include "run/inference.h"
#include "run/step.h"

enum { MOST_REHEARSALS = 3 };

/* For what the first real reads and writes add to a rehearsal. */
#define HEADROOM (2 * LS_MIB)

static int find_caps(ls_session *session, ls_error *err) {
    const ls_memory_settings *asked = &session->settings.memory;
    ls_comm *comm = session->job->comm;
    int64_t *caps = session->problem.caps, free_bytes = session->machine.facts.free_bytes;
    ls_host_memory memory = ls_read_host_memory("");
    ls_cap host = ls_host_cap(&memory, asked->host, ls_comm_local_ranks(comm), ls_resident_bytes());
    /* A plan may be for a larger host. */
    if (host.bytes > memory.total && !session->only_planning)
        host = (ls_cap){memory.total, "the host's RAM"};
    bool within_free = asked->device && asked->device <= free_bytes;
    int64_t mine[LS_SIDES] = {host.bytes, within_free ? asked->device : free_bytes};
    session->cap_origins[LS_HOST] = host.origin;
    session->cap_origins[LS_DEVICE] = within_free ? "memory.device" : "what is free on the GPU";

    memcpy(caps, mine, sizeof mine);
    LS_TRY(ls_comm_combine(comm, caps, LS_SIDES, LS_LEAST, err));
    for (ls_side side = 0; side < LS_SIDES; side++)
        if (caps[side] < mine[side] / 100 * 99) session->cap_origins[side] = "another rank's cap";
    return 0;
}

static int search(ls_session *session, const ls_choices *earlier, ls_error *err) {
    return ls_plan_search(&session->plan, &session->finding, &session->problem, earlier,
                          session->job->comm, err);
}

int ls_session_plan(ls_session *session, const ls_choices *earlier, int ranks, const char *gpu,
                    ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_settings *settings = &session->settings;
    ls_problem *problem = &session->problem;
    if (!settings->run.threads)
        LS_TRY(ls_count_threads(&settings->run.threads, comm, &session->pool, err));
    LS_TRY(ls_machine_open(&session->machine, session->job, settings, gpu, err));
    problem->settings = settings;
    problem->network = &session->network;
    problem->rank = ranks ? 0 : ls_comm_rank(comm);
    problem->ranks = ranks ? ranks : ls_comm_ranks(comm);
    problem->threads = (int)settings->run.threads;
    problem->kernels = &session->machine.kernels;
    problem->arena_side = session->machine.kind == LS_CUDA ? LS_DEVICE : LS_HOST;
    LS_TRY(find_caps(session, err));

    const ls_machine *machine = &session->machine;
    if (machine->misses_gpu)
        ls_say(&session->job->voice, LOCKSTEP_WARNING, "using the CPU although there is a GPU: %s",
               machine->reason);
    if (*machine->facts.warning)
        ls_say(&session->job->voice, LOCKSTEP_WARNING, "%s", machine->facts.warning);
    return search(session, earlier, err);
}

ls_explanation ls_session_explanation(const ls_session *session) {
    return (ls_explanation){&session->problem, &session->plan, &session->finding,
                            session->cap_origins};
}

static int open_loader(ls_loader **loader, ls_session *session, bool training, ls_error *err) {
    const ls_problem *problem = &session->problem;
    if (!(training ? problem->training.dataset : problem->inference.dataset)) return 0;
    ls_loader_request request = ls_plan_loader(problem, &session->plan.choices, training);
    ls_dataset *dataset = training || !session->inference ? session->training : session->inference;
    return ls_loader_open(loader, dataset, &request, err);
}

static int take_memory(ls_session *session, ls_error *err) {
    malloc_trim(0); /* what the search used */
    LS_TRY(ls_runner_open(&session->runner, &session->machine, &session->problem, &session->plan,
                          session->job->comm, err));
    LS_TRY(open_loader(&session->training_loader, session, true, err));
    return open_loader(&session->inference_loader, session, false, err);
}

static void give_back_memory(ls_session *session) {
    ls_loader_close(session->inference_loader);
    ls_loader_close(session->training_loader);
    session->inference_loader = session->training_loader = NULL;
    ls_runner_close(&session->runner);
    ls_plan_free(&session->plan);
    ls_machine_close(&session->machine);
}

/* If some rank is over a cap, adds what the estimate missed to the problem. */
static int rehearse(bool *fits, ls_session *session, ls_error *err) {
    ls_runner *runner = &session->runner;
    ls_problem *problem = &session->problem;
    int64_t earlier_peak = ls_peak_resident_bytes();
    LS_TRY(ls_comm_agree(runner->comm, take_memory(session, err), err));
    if (problem->training.used) {
        LS_TRY(ls_runner_connect(runner, err));
        LS_TRY(ls_step_rehearse(runner, err));
    }
    if (problem->inference.used) LS_TRY(ls_infer_rehearse(runner, err));

    /* A new peak includes what a library takes for one call and then frees. */
    int64_t peak = ls_peak_resident_bytes();
    int64_t used[LS_SIDES] = {(peak > earlier_peak ? peak : ls_resident_bytes()) + HEADROOM};
    if (runner->queues)
        LS_TRY(runner->queues->used_bytes(&used[LS_DEVICE], session->machine.device, err));
    LS_TRY(ls_comm_combine(runner->comm, used, LS_SIDES, LS_GREATEST, err));
    *fits = true;
    for (ls_side side = 0; side < LS_SIDES; side++) {
        if (used[side] <= problem->caps[side]) continue;
        problem->surplus[side] += ls_max(0, used[side] - session->plan.bytes[side]) + HEADROOM;
        *fits = false;
    }
    return 0;
}

/* Each value becomes value * scale + shift. */
static int put_input_table(ls_session *session, bool training, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    int64_t channels = session->network.input.shape.c;
    float *table = session->runner.transfers[LS_FOR_STAGING];
    for (int64_t c = 0; c < channels; c++) {
        double deviation = data->std.items[c % data->std.count];
        table[c] = (float)(1 / deviation);
        table[channels + c] = (float)(-data->mean.items[c % data->mean.count] / deviation);
    }
    LS_TRY(ls_runner_put(&session->runner, LS_IN_INPUT_TABLE,
                         training ? 0 : ls_input_table_bytes(&session->network), table,
                         8 * channels, err));
    return ls_runner_wait(&session->runner, err);
}

static void advise(const ls_session *session, bool training) {
    const ls_source *source = training ? &session->problem.training : &session->problem.inference;
    if (!source->dataset || (!training && source->dataset == session->training)) return;
    ls_loader_request request = ls_plan_loader(&session->problem, &session->plan.choices, training);
    char advice[2048];
    if (ls_loader_advice(advice, sizeof advice, source->dataset, &request))
        ls_say(&session->job->voice, LOCKSTEP_WARNING, "%s", advice);
}

void ls_session_advise(const ls_session *session) {
    advise(session, true);
    advise(session, false);
}

int ls_session_start(ls_session *session, const ls_choices *earlier, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_explanation subject = ls_session_explanation(session);
    ls_comm_set_timeout(comm, session->settings.run.timeout);
    LS_TRY(ls_session_plan(session, earlier, 0, NULL, err));
    ls_session_advise(session);
    for (int rehearsals = 1;; rehearsals++) {
        if (!session->finding.fits) return ls_explain_refusal(&subject, err);
        bool fits;
        LS_TRY(rehearse(&fits, session, err));
        if (fits) break;
        if (rehearsals == MOST_REHEARSALS)
            return ls_comm_agree(
                comm,
                LS_ERROR(err, LOCKSTEP_NO_FIT,
                         "this does not fit: the libraries keep taking more memory "
                         "than planned; raise memory.host or memory.device"),
                err);
        ls_say(&session->job->voice, LOCKSTEP_NOTICE,
               "the libraries took more memory than estimated; planning again");
        give_back_memory(session);
        LS_TRY(ls_machine_open(&session->machine, session->job, &session->settings, NULL, err));
        LS_TRY(search(session, earlier, err));
    }
    ls_explain_aloud(&session->job->voice, &subject);
    LS_TRY(put_input_table(session, true, err));
    return put_input_table(session, false, err);
}

void ls_session_close(ls_session *session) {
    give_back_memory(session);
    ls_dataset_close(session->inference);
    ls_dataset_close(session->training);
    ls_tensor_file_close(&session->weights);
    ls_pool_free(&session->pool);
}
