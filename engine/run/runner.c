#include "run/runner.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"

enum { COPIED, COMPUTED, SUMMED, SHARE_DONE, DRAINED, SLOT_FREE /* and one more for each slot */ };
_Static_assert(SLOT_FREE + LS_SLOTS <= LS_EVENTS, "a device has too few events");

static int map_pages(char **block, int64_t bytes, ls_error *err) {
    void *pages =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return LS_ERROR(err, LOCKSTEP_NO_FIT,
                        "the system refused %s of memory; set memory.host to what a rank may use",
                        ls_bytes_text(bytes).text);
    *block = pages;
    (void)madvise(pages, (size_t)bytes, MADV_HUGEPAGE); /* only a hint */
    return 0;
}

/* A page that has not been written has not really been granted. */
static void touch(ls_runner *runner, char *block, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += 64 * LS_MIB) {
        memset(block + done, 0, (size_t)ls_min(64 * LS_MIB, bytes - done));
        ls_comm_pulse(runner->comm);
    }
}

static int allocate(ls_runner *runner, ls_error *err) {
    int64_t arena_bytes = runner->plan->arena_bytes;
    if (runner->queues) {
        void *arena, *block;
        ls_device *device = runner->machine->device;
        LS_TRY(runner->queues->allocate(&arena, device, arena_bytes, err));
        LS_TRY(runner->queues->allocate_pinned(&block, device, runner->transfer_bytes, err));
        runner->arena = arena;
        runner->transfer_block = block;
    } else {
        LS_TRY(map_pages(&runner->arena, arena_bytes, err));
        LS_TRY(map_pages(&runner->transfer_block, runner->transfer_bytes, err));
        touch(runner, runner->arena, arena_bytes);
    }
    touch(runner, runner->transfer_block, runner->transfer_bytes);
    return 0;
}

static void divide_memory(ls_runner *runner) {
    for (ls_region region = 0; region < LS_REGIONS; region++)
        runner->regions[region] = runner->arena + runner->plan->regions[region].first;
    char *next = runner->transfer_block;
    for (ls_transfer transfer = 0; transfer < LS_TRANSFERS; transfer++)
        for (int copy = 0; copy < ls_transfer_copies(runner->problem, transfer); copy++) {
            runner->transfers[transfer] = next;
            if (transfer == LS_FOR_SAMPLES) runner->batches[copy].inputs = next;
            if (transfer == LS_FOR_IDS) runner->batches[copy].ids = (int64_t *)(void *)next;
            if (transfer == LS_FOR_TARGETS) runner->batches[copy].targets = next;
            next += ls_transfer_bytes(runner->plan, runner->problem, transfer);
        }
}

/* Scratch and the input slots are always written before they are read. */
static int zero_device(ls_runner *runner, ls_error *err) {
    int64_t piece = ls_transfer_bytes(runner->plan, runner->problem, LS_FOR_STAGING);
    for (ls_region region = LS_IN_WEIGHTS; region < LS_IN_SAMPLES; region++) {
        int64_t bytes = runner->plan->regions[region].end - runner->plan->regions[region].first;
        for (int64_t done = 0; done < bytes; done += piece)
            LS_TRY(ls_runner_put(runner, region, done, runner->transfers[LS_FOR_STAGING],
                                 ls_min(piece, bytes - done), err));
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
    for (ls_transfer transfer = 0; transfer < LS_TRANSFERS; transfer++)
        runner->transfer_bytes +=
            ls_transfer_copies(problem, transfer) * ls_transfer_bytes(plan, problem, transfer);
    LS_TRY(allocate(runner, err));
    divide_memory(runner);
    return runner->queues ? zero_device(runner, err) : 0;
}

void ls_runner_close(ls_runner *runner) {
    if (!runner->queues && runner->arena) munmap(runner->arena, (size_t)runner->plan->arena_bytes);
    if (!runner->queues && runner->transfer_block)
        munmap(runner->transfer_block, (size_t)runner->transfer_bytes);
    ls_pool_free(&runner->pool);
    *runner = (ls_runner){0};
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
    int rank = ls_comm_rank(comm), ranks = ls_comm_ranks(comm);
    if (ranks == 1) return 0;
    if (!runner->queues) {
        int64_t most = 2 + runner->plan->shard_count;
        for (ls_phase phase = 0; phase < LS_TRAINING_PHASES; phase++)
            most += runner->plan->phases[phase].bucket_count;
        return ls_comm_agree(comm, ls_comm_collectives(&runner->collectives, comm, most, err), err);
    }
    ls_device *device = runner->machine->device;
    char token[LS_RENDEZVOUS_BYTES] = {0};
    LS_TRY(ls_comm_agree(comm, rank ? 0 : runner->queues->rendezvous(token, device, err), err));
    LS_TRY(ls_comm_broadcast(comm, token, sizeof token, 0, err));
    LS_TRY(runner->queues->connect(&runner->collectives, device, token, rank, ranks, err));
    return ls_comm_wait(comm, collectives_are_idle, runner, err);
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

int ls_runner_end_sums(ls_runner *runner, ls_error *err) {
    double started = ls_now();
    runner->summing = false;
    LS_TRY(ls_comm_wait(runner->comm, collectives_are_idle, runner, err));
    if (runner->queues)
        LS_TRY(order_streams(runner, LS_SUM_STREAM, LS_COMPUTE_STREAM, SUMMED, err));
    if (ls_profile_is_fine(runner->profile)) LS_TRY(ls_runner_wait(runner, err));
    ls_profile_activity(runner->profile, LS_WAITING_FOR_RANKS, started);
    return 0;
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

int ls_runner_get(ls_runner *runner, void *to, ls_region region, int64_t offset, int64_t bytes,
                  ls_error *err) {
    const char *from = runner->regions[region] + offset;
    if (runner->queues)
        return runner->queues->download(runner->machine->device, LS_COMPUTE_STREAM, to, from, bytes,
                                        err);
    memcpy(to, from, (size_t)bytes);
    return 0;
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

static int launch(ls_runner *runner, const ls_graph *graph, const ls_node *node, ls_error *err) {
    void *arguments[LS_ROLES];
    for (int role = 0; role < LS_ROLES; role++) {
        const ls_tensor *tensor = &graph->tensors[node->arguments[role]];
        arguments[role] =
            node->arguments[role] ? runner->regions[tensor->region] + tensor->offset : NULL;
    }
    int status =
        runner->machine->backend->run(runner->machine->device, node->kernel, arguments, err);
    if (status) ls_error_place(err, "layer %s", node->layer);
    return status;
}

static int launch_span(ls_runner *runner, const ls_graph *graph, int first, int end,
                       ls_error *err) {
    bool timed = ls_profile_is_fine(runner->profile), idle;
    for (const ls_node *node = graph->nodes + first; node < graph->nodes + end; node++) {
        double started = timed ? ls_now() : 0;
        LS_TRY(launch(runner, graph, node, err));
        if (timed) {
            LS_TRY(ls_runner_wait(runner, err));
            ls_profile_kernel(runner->profile, node->desc.kind, node->layer, started);
        }
        ls_comm_pulse(runner->comm);
        if (runner->summing) LS_TRY(collectives_are_idle(&idle, runner, err));
    }
    return 0;
}

int ls_runner_run_span(ls_runner *runner, const ls_program *program, int first, int end,
                       ls_error *err) {
    if (first >= end) return 0;
    if (!runner->queues || ls_profile_is_fine(runner->profile))
        return launch_span(runner, &program->graph, first, end, err);

    ls_segment *segment = runner->segments;
    int index = 0;
    while (index < runner->segment_count &&
           (segment[index].program != program || segment[index].first != first))
        index++;
    if (index == runner->segment_count) { /* a kernel's first run may do what cannot be recorded */
        LS_TRY(LS_GROW(runner->segments, runner->segment_count, &runner->pool, err));
        runner->segments[runner->segment_count++] = (ls_segment){program, .first = first};
        return launch_span(runner, &program->graph, first, end, err);
    }
    bool reads_slot = program->samples && first >= program->graph.prologue;
    ls_recording **recording = &segment[index].recordings[reads_slot ? runner->slot : 0];
    ls_device *device = runner->machine->device;
    if (!*recording) {
        LS_TRY(runner->queues->begin_recording(device, err));
        LS_TRY(launch_span(runner, &program->graph, first, end, err));
        LS_TRY(runner->queues->end_recording(recording, device, err));
    }
    return runner->queues->replay(device, *recording, err);
}

int ls_runner_run(ls_runner *runner, const ls_program *program, ls_error *err) {
    runner->primed = NULL;
    return ls_runner_run_span(runner, program, 0, program->graph.node_count, err);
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
    } parts[] = {
        {LS_IN_SAMPLES, batch->inputs, ls_sample_bytes(form)},
        {LS_IN_IDS, batch->ids, sizeof(int64_t)},
        {LS_IN_TARGETS, batch->targets, ls_target_bytes(&runner->problem->network->input)}};
    for (int i = 0; i < LS_COUNT(parts); i++) {
        char *from = (char *)parts[i].start + first_sample * parts[i].size;
        ls_span slots = runner->plan->regions[parts[i].region];
        char *slot =
            runner->arena + slots.first + (slots.end - slots.first) / LS_SLOTS * runner->slot;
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
        LS_TRY(ls_runner_run_span(runner, program, 0, program->graph.prologue, err));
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
