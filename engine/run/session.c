/* session.c: from a network to memory that is taken, rehearsed and known to fit. */
#include "run/session.h"

#include "data/room.h"
#include "run/host_cap.h"
#include "run/rehearsal.h"
#include "run/sources.h"

/* For the kernels that a GPU's libraries load on first use, and for recorded graphs. The rehearsal
 * measures what they really take. */
#define LATER_LIBRARY_BYTES (512 * LS_MIB)

static int find_device_cap(ls_session *session, ls_error *err) {
    int64_t asked = session->settings.memory.device, free_bytes = session->machine.facts.free_bytes;
    ls_cap cap = asked && asked <= free_bytes ? (ls_cap){asked, "memory.device"}
                                              : (ls_cap){free_bytes, "what is free on the GPU"};
    return ls_agree_on_cap(session, LS_DEVICE, cap, err);
}

static int search(ls_session *session, const ls_choices *earlier, ls_error *err) {
    LS_TRY(ls_plan_search(&session->plan, &session->finding, &session->problem, earlier,
                          session->job->comm, err));
    LS_TRY(ls_check_opening(session, err));
    return ls_settle_lists(session, err);
}

static int pose_problem(ls_session *session, int ranks, const char *gpu, ls_error *err) {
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
    problem->device_library_bytes = session->machine.facts.library_bytes;
    LS_TRY(ls_find_host_cap(session, err));
    LS_TRY(find_device_cap(session, err));

    const ls_machine *machine = &session->machine;
    if (machine->misses_gpu)
        ls_say(&session->job->log, LOCKSTEP_WARNING, "using the CPU although there is a GPU: %s",
               machine->reason);
    if (*machine->facts.warning)
        ls_say(&session->job->log, LOCKSTEP_WARNING, "%s", machine->facts.warning);
    return 0;
}

int ls_session_plan(ls_session *session, int ranks, const char *gpu, ls_error *err) {
    LS_TRY(pose_problem(session, ranks, gpu, err));
    return search(session, NULL, err);
}

ls_explanation ls_session_explanation(const ls_session *session) {
    return (ls_explanation){&session->problem, &session->plan, &session->finding,
                            session->cap_origins};
}

static void give_back_memory(ls_session *session) {
    ls_loader_close(session->inference_loader);
    ls_loader_close(session->training_loader);
    session->inference_loader = session->training_loader = NULL;
    ls_runner_close(&session->runner);
    ls_plan_free(&session->plan);
    ls_machine_close(&session->machine);
}

static int connect_ranks(ls_session *session, ls_error *err) {
    return session->problem.training.used
               ? ls_machine_connect(&session->machine, session->job->comm, err)
               : 0;
}

static int measure_libraries(ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_device_memory memory;
    if (session->problem.arena_side != LS_DEVICE) return 0;
    LS_TRY(ls_comm_agree(comm, ls_machine_measure(&memory, &session->machine, err), err));
    session->problem.device_library_bytes = memory.used + LATER_LIBRARY_BYTES;
    return ls_comm_combine(comm, &session->problem.device_library_bytes, 1, LS_GREATEST, err);
}

/* NCCL takes memory, so inference does without it until a plan shards the weights. */
static int connect_if_sharded(ls_session *session, const ls_choices *earlier, ls_error *err) {
    ls_machine *machine = &session->machine;
    if (!session->finding.fits || !session->plan.choices.shard || !machine->backend->queues ||
        machine->collectives.poll)
        return 0;
    LS_TRY(ls_machine_connect(machine, session->job->comm, err));
    LS_TRY(measure_libraries(session, err));
    return search(session, earlier, err);
}

/* Another process may have taken some of the GPU meanwhile. */
static int start_over(ls_session *session, ls_error *err) {
    give_back_memory(session);
    LS_TRY(ls_machine_open(&session->machine, session->job, &session->settings, NULL, err));
    LS_TRY(find_device_cap(session, err));
    return connect_ranks(session, err);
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
        ls_say(&session->job->log, LOCKSTEP_WARNING, "%s", advice);
}

void ls_session_advise(const ls_session *session) {
    advise(session, true);
    advise(session, false);
}

/* It reads samples, which is known to fit only once there is a plan. */
static int measure_data(ls_session *session, ls_error *err) {
    if (session->training) return ls_session_normalize(session, err);
    return session->inference ? ls_meet_units(session, err) : 0;
}

int ls_session_start(ls_session *session, const ls_choices *earlier, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_explanation subject = ls_session_explanation(session);
    ls_comm_set_timeout(comm, session->settings.run.timeout);
    LS_TRY(pose_problem(session, 0, NULL, err));
    LS_TRY(connect_ranks(session, err));
    LS_TRY(measure_libraries(session, err));
    LS_TRY(search(session, earlier, err));
    if (session->finding.fits) LS_TRY(measure_data(session, err));
    ls_session_advise(session);
    for (ls_setbacks setbacks = {0};;) {
        LS_TRY(connect_if_sharded(session, earlier, err));
        if (!session->finding.fits) return ls_explain_refusal(&subject, err);
        bool passed;
        LS_TRY(ls_rehearse(&passed, session, &setbacks, err));
        if (passed) break;
        LS_TRY(start_over(session, err));
        int status = search(session, earlier, err);
        if (status == LOCKSTEP_NO_FIT && setbacks.bans)
            ls_append(
                err->message, sizeof err->message,
                ". The rehearsal banned %s. Where all fail, the GPU may be short of memory or "
                "faulty; see nvidia-smi and 'lockstep doctor'",
                ls_counted(setbacks.bans, "engine").text);
        LS_TRY(status);
    }
    ls_explain_aloud(&session->job->log, &subject);
    LS_TRY(put_input_table(session, true, err));
    return put_input_table(session, false, err);
}

void ls_session_close(ls_session *session) {
    give_back_memory(session);
    ls_dataset_close(session->inference);
    ls_dataset_close(session->training);
    ls_tensor_file_close(&session->weights);
    ls_document_close(&session->onnx.document);
    ls_pool_free(&session->pool);
    if (!session->bare_bytes) return;
    ls_room_clear();
    (void)ls_spill_limit(INT64_MAX, &(ls_error){0});
}
