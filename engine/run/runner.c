#include "run/runner.h"

#include <string.h>

#include "base/clock.h"
#include "run/placement.h"
#include "run/sharding.h"

/* A device's events. The first are the marks, and the last is one for each slot. */
enum { COPIED = LS_MARKS, COMPUTED, SHARE_DONE, DRAINED, SLOT_FREE };
_Static_assert(SLOT_FREE + LS_SLOTS <= LS_EVENTS, "a device has too few events");

/* Scratch and the input slots are always written before they are read. */
static int zero_device(ls_runner *runner, ls_error *err) {
    for (ls_region region = LS_IN_WEIGHTS; region < LS_IN_SAMPLES; region++) {
        int64_t bytes = ls_region_bytes(runner->plan, region);
        if (bytes)
            LS_TRY(runner->queues->clear(runner->machine->device, runner->regions[region], bytes,
                                         err));
    }
    for (int slot = 0; slot < LS_SLOTS; slot++)
        LS_TRY(runner->queues->signal(runner->machine->device, LS_COMPUTE_STREAM, SLOT_FREE + slot,
                                      err));
    return ls_runner_wait(runner, err);
}

int ls_runner_open(ls_runner *runner, const ls_machine *machine, const ls_problem *problem,
                   const ls_plan *plan, ls_comm *comm, ls_error *err) {
    *runner = (ls_runner){.machine = machine,
                          .queues = machine->backend->queues,
                          .problem = problem,
                          .plan = plan,
                          .comm = comm};
    return ls_place_transfers(runner, err);
}

int ls_runner_take_arena(ls_runner *runner, ls_error *err) {
    LS_TRY(ls_place_arena(runner, err));
    return runner->queues ? zero_device(runner, err) : 0;
}

void ls_runner_close(ls_runner *runner) {
    ls_unmap_host_memory(runner);
    ls_pool_free(&runner->pool);
    *runner = (ls_runner){0};
}

ls_peaks ls_runner_peaks(const ls_runner *runner) {
    const ls_machine *machine = runner->machine;
    if (!machine->backend->measure_peaks)
        return ls_rated_peaks(&machine->facts, runner->problem->settings->training.precision);
    machine->backend->set_threads(machine->device, runner->plan->choices.threads);
    return machine->backend->measure_peaks(machine->device, runner->arena,
                                           ls_min(runner->plan->arena_bytes, LS_PAST_ANY_CACHE));
}

/* ---- Waiting ---- */

static int collectives_are_idle(bool *idle, void *context, ls_error *err) {
    const ls_collectives *collectives = &((ls_runner *)context)->collectives;
    bool busy = false;
    if (collectives->poll) LS_TRY(collectives->poll(collectives->context, &busy, err));
    *idle = !busy;
    return 0;
}

static int device_is_drained(bool *drained, void *context, ls_error *err) {
    const ls_runner *runner = context;
    LS_TRY(collectives_are_idle(drained, context, err));
    return runner->queues->query(drained, runner->machine->device, DRAINED, err);
}

int ls_runner_wait(ls_runner *runner, ls_error *err) {
    if (!runner->queues) return 0;
    LS_TRY(runner->queues->signal(runner->machine->device, LS_COMPUTE_STREAM, DRAINED, err));
    return ls_comm_wait_alertly(runner->comm, device_is_drained, runner, err);
}

int ls_runner_end_share(ls_runner *runner, ls_error *err) {
    if (!runner->queues) return 0;
    return runner->queues->signal(runner->machine->device, LS_COMPUTE_STREAM, SHARE_DONE, err);
}

static int share_is_done(bool *done, void *context, ls_error *err) {
    const ls_runner *runner = context;
    LS_TRY(collectives_are_idle(done, context, err));
    return runner->queues->query(done, runner->machine->device, SHARE_DONE, err);
}

int ls_runner_wait_for_step(ls_runner *runner, ls_error *err) {
    if (!runner->queues || !runner->collectives.poll) return ls_runner_wait(runner, err);
    LS_TRY(ls_comm_wait_alertly(runner->comm, share_is_done, runner, err));
    double started = ls_now();
    LS_TRY(ls_runner_wait(runner, err));
    ls_profile_activity(runner->profile, LS_WAITING_FOR_RANKS, started);
    return 0;
}

int ls_runner_connect(ls_runner *runner, ls_error *err) {
    ls_comm *comm = runner->comm;
    runner->collectives = runner->machine->collectives;
    if (runner->queues || ls_comm_ranks(comm) == 1) return 0;
    /* A bucket of sums and one of weights may each span every shard, frozen ones too. */
    int64_t most = 2 + 3L * runner->plan->shard_count;
    for (ls_phase phase = 0; phase < LS_TRAINING_PHASES; phase++)
        most += runner->plan->phases[phase].bucket_count;
    return ls_comm_agree(comm, ls_comm_collectives(&runner->collectives, comm, most, err), err);
}

static int order_streams(const ls_runner *runner, ls_stream earlier, ls_stream later, int event,
                         ls_error *err) {
    LS_TRY(runner->queues->signal(runner->machine->device, earlier, event, err));
    return runner->queues->wait(runner->machine->device, later, event, err);
}

int ls_runner_begin_sums(ls_runner *runner, ls_error *err) {
    runner->summing = !runner->queues;
    return runner->queues ? order_streams(runner, LS_COMPUTE_STREAM, LS_SUM_STREAM, COMPUTED, err)
                          : 0;
}

int ls_runner_set_mark(ls_runner *runner, ls_mark mark, ls_error *err) {
    if (runner->queues)
        return runner->queues->signal(runner->machine->device, LS_SUM_STREAM, (int)mark, err);
    runner->marks[mark] = ls_comm_queued(runner->comm);
    return 0;
}

int ls_runner_await_mark(ls_runner *runner, ls_mark mark, ls_error *err) {
    double started = ls_now();
    LS_TRY(runner->queues
               ? runner->queues->wait(runner->machine->device, LS_COMPUTE_STREAM, (int)mark, err)
               : ls_comm_await_queued(runner->comm, runner->marks[mark], err));
    if (ls_profile_is_fine(runner->profile)) LS_TRY(ls_runner_wait(runner, err));
    ls_profile_activity(runner->profile, LS_WAITING_FOR_RANKS, started);
    return 0;
}

int ls_runner_end_sums(ls_runner *runner, ls_error *err) {
    runner->summing = false;
    if (runner->queues) LS_TRY(ls_comm_wait(runner->comm, collectives_are_idle, runner, err));
    LS_TRY(ls_runner_set_mark(runner, LS_SUMMED, err));
    return ls_runner_await_mark(runner, LS_SUMMED, err);
}

/* ---- Copying ---- */

int ls_runner_put(ls_runner *runner, ls_region region, int64_t offset, const void *from,
                  int64_t bytes, ls_error *err) {
    char *to = runner->regions[region] + offset;
    if (region == LS_IN_WEIGHTS) runner->primed = NULL;
    if (runner->queues)
        return runner->queues->upload(runner->machine->device, LS_COMPUTE_STREAM, to, from, bytes,
                                      err);
    memcpy(to, from, (size_t)bytes);
    return 0;
}

static int fetch(ls_runner *runner, void *to, const char *from, int64_t bytes, ls_error *err) {
    if (runner->queues)
        return runner->queues->download(runner->machine->device, LS_COMPUTE_STREAM, to, from, bytes,
                                        err);
    memcpy(to, from, (size_t)bytes);
    return 0;
}

int ls_runner_get(ls_runner *runner, void *to, ls_region region, int64_t offset, int64_t bytes,
                  ls_error *err) {
    return fetch(runner, to, runner->regions[region] + offset, bytes, err);
}

int ls_runner_get_output(ls_runner *runner, void *to, const ls_program *program, ls_error *err) {
    char *from;
    LS_TRY(ls_find_buffer(&from, runner, program, program->output, err));
    return fetch(runner, to, from, program->buffers[program->output].bytes, err);
}

int ls_runner_put_all(ls_runner *runner, ls_region region, const void *from, int64_t bytes,
                      ls_error *err) {
    int64_t room = ls_transfer_bytes(runner->plan, runner->problem, LS_FOR_STAGING);
    for (int64_t done = 0; done < bytes; done += room) {
        int64_t piece = ls_min(room, bytes - done);
        memcpy(runner->transfers[LS_FOR_STAGING], (const char *)from + done, (size_t)piece);
        LS_TRY(ls_runner_put(runner, region, done, runner->transfers[LS_FOR_STAGING], piece, err));
        LS_TRY(ls_runner_wait(runner, err));
    }
    return 0;
}

int ls_runner_get_all(ls_runner *runner, void *to, ls_region region, int64_t bytes, ls_error *err) {
    int64_t room = ls_transfer_bytes(runner->plan, runner->problem, LS_FOR_STAGING);
    for (int64_t done = 0; done < bytes; done += room) {
        int64_t piece = ls_min(room, bytes - done);
        LS_TRY(ls_runner_get(runner, runner->transfers[LS_FOR_STAGING], region, done, piece, err));
        LS_TRY(ls_runner_wait(runner, err));
        memcpy((char *)to + done, runner->transfers[LS_FOR_STAGING], (size_t)piece);
    }
    return 0;
}

/* ---- Running ---- */

int ls_runner_locate(void *arguments[LS_ROLES], ls_runner *runner, const ls_program *program,
                     const ls_launch *launch, ls_error *err) {
    memset(arguments, 0, LS_ROLES * sizeof *arguments);
    for (int k = 0; k < launch->count; k++) {
        char *address;
        LS_TRY(ls_find_buffer(&address, runner, program, launch->buffers[k], err));
        arguments[launch->roles[k]] = address;
    }
    return 0;
}

static int start(ls_runner *runner, const ls_program *program, const ls_launch *launch,
                 ls_error *err) {
    const ls_machine *machine = runner->machine;
    void *arguments[LS_ROLES];
    LS_TRY(ls_runner_locate(arguments, runner, program, launch, err));
    int status = (launch->held ? runner->queues->hold : machine->backend->run)(
        machine->device, launch->kernel->kernel, arguments, err);
    if (status) ls_error_place(err, "layer %s", launch->layer);
    return status;
}

static int launch_span(ls_runner *runner, const ls_program *program, int first, int end,
                       ls_error *err) {
    bool timed = ls_profile_is_fine(runner->profile), idle;
    for (const ls_launch *launch = program->launches + first; launch < program->launches + end;
         launch++) {
        double started = timed ? ls_now() : 0;
        LS_TRY(start(runner, program, launch, err));
        if (timed) {
            LS_TRY(ls_runner_wait(runner, err));
            ls_profile_kernel(runner->profile, ls_desc_of(launch),
                              runner->machine->backend->cost(ls_desc_of(launch)), launch->layer,
                              ls_engine_name(launch), started);
        }
        ls_comm_pulse(runner->comm);
        if (runner->summing) LS_TRY(collectives_are_idle(&idle, runner, err));
    }
    return 0;
}

static int run_kernels(ls_runner *runner, const ls_program *program, int first, int end,
                       ls_error *err) {
    if (first >= end) return 0;
    if (!runner->queues || ls_profile_is_fine(runner->profile))
        return launch_span(runner, program, first, end, err);

    ls_segment *segment = runner->segments;
    int index = 0;
    while (index < runner->segment_count &&
           (segment[index].program != program || segment[index].first != first))
        index++;
    if (index == runner->segment_count) { /* a kernel's first run may do what cannot be recorded */
        LS_TRY(LS_GROW(runner->segments, runner->segment_count, &runner->pool, err));
        runner->segments[runner->segment_count++] = (ls_segment){program, .first = first};
        return launch_span(runner, program, first, end, err);
    }
    bool reads_slot = program->samples && first >= program->prologue;
    ls_recording **recording = &segment[index].recordings[reads_slot ? runner->slot : 0];
    ls_device *device = runner->machine->device;
    if (!*recording) {
        LS_TRY(runner->queues->begin_recording(device, err));
        LS_TRY(launch_span(runner, program, first, end, err));
        LS_TRY(runner->queues->end_recording(recording, device, err));
    }
    return runner->queues->replay(device, *recording, err);
}

int ls_runner_run_span(ls_runner *runner, const ls_program *program, int first, int end,
                       ls_error *err) {
    for (int i = first; i < end; i++) {
        if (!program->launches[i].collective) continue;
        LS_TRY(run_kernels(runner, program, first, i, err));
        LS_TRY(ls_run_collective(runner, program, &program->launches[i], err));
        first = i + 1;
    }
    return run_kernels(runner, program, first, end, err);
}

int ls_runner_run(ls_runner *runner, const ls_program *program, ls_error *err) {
    runner->primed = NULL;
    return ls_runner_run_span(runner, program, 0, program->launch_count, err);
}

/* Points the input regions at the samples: where they are, or in the slot that they are sent to. */
static int stage(ls_runner *runner, const ls_batch *batch, const ls_sample_form *form,
                 int64_t first_sample, int64_t samples, ls_error *err) {
    ls_device *device = runner->machine->device;
    if (runner->queues)
        LS_TRY(runner->queues->wait(device, LS_COPY_STREAM, SLOT_FREE + runner->slot, err));
    const struct {
        ls_region region;
        void *start;
        int64_t size;
    } parts[] = {{LS_IN_SAMPLES, batch->inputs, ls_sample_bytes(form)},
                 {LS_IN_IDS, batch->ids, sizeof(int64_t)},
                 {LS_IN_TARGETS, batch->targets, ls_target_bytes(form)}};
    for (int i = 0; i < LS_COUNT(parts); i++) {
        char *from = (char *)parts[i].start + first_sample * parts[i].size;
        char *slot = runner->slots[runner->slot][parts[i].region];
        runner->regions[parts[i].region] = runner->queues ? slot : from;
        if (runner->queues)
            LS_TRY(runner->queues->upload(device, LS_COPY_STREAM, slot, from,
                                          samples * parts[i].size, err));
    }
    return 0;
}

int ls_runner_send_ahead(ls_runner *runner, const ls_batch *batch, ls_error *err) {
    const ls_problem *problem = runner->problem;
    int64_t micro_batch = runner->plan->choices.micro_batch;
    int64_t mine = ls_rank_samples(batch->samples, micro_batch, problem->rank, problem->ranks);
    if (!mine) return 0;
    runner->sent_ahead = batch;
    return stage(runner, batch, &problem->training.form, 0, ls_min(mine, micro_batch), err);
}

int ls_runner_feed(ls_runner *runner, const ls_program *program, const ls_batch *batch,
                   const ls_sample_form *form, int64_t first_sample, ls_error *err) {
    if (runner->primed != program)
        LS_TRY(ls_runner_run_span(runner, program, 0, program->prologue, err));
    runner->primed = program;

    if (runner->sent_ahead != batch)
        LS_TRY(stage(runner, batch, form, first_sample, program->samples, err));
    runner->sent_ahead = NULL;
    return runner->queues ? order_streams(runner, LS_COPY_STREAM, LS_COMPUTE_STREAM, COPIED, err)
                          : 0;
}

int ls_runner_release(ls_runner *runner, ls_error *err) {
    if (!runner->queues) return 0;
    int event = SLOT_FREE + runner->slot;
    runner->slot = (runner->slot + 1) % LS_SLOTS;
    return runner->queues->signal(runner->machine->device, LS_COMPUTE_STREAM, event, err);
}
