#include "run/placement.h"

#include <string.h>
#include <sys/mman.h>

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

int ls_place_transfers(ls_runner *runner, ls_error *err) {
    for (ls_transfer transfer = 0; transfer < LS_TRANSFERS; transfer++)
        runner->transfer_bytes += ls_transfer_copies(runner->problem, transfer) *
                                  ls_transfer_bytes(runner->plan, runner->problem, transfer);
    if (runner->queues) {
        void *block;
        LS_TRY(runner->queues->allocate_pinned(&block, runner->machine->device,
                                               runner->transfer_bytes, err));
        runner->transfer_block = block;
    } else {
        LS_TRY(map_pages(&runner->transfer_block, runner->transfer_bytes, err));
    }
    touch(runner, runner->transfer_block, runner->transfer_bytes);

    char *next = runner->transfer_block;
    for (ls_transfer transfer = 0; transfer < LS_TRANSFERS; transfer++)
        for (int copy = 0; copy < ls_transfer_copies(runner->problem, transfer); copy++) {
            runner->transfers[transfer] = next;
            if (transfer == LS_FOR_SAMPLES) runner->batches[copy].inputs = next;
            if (transfer == LS_FOR_IDS) runner->batches[copy].ids = (int64_t *)(void *)next;
            if (transfer == LS_FOR_TARGETS) runner->batches[copy].targets = next;
            next += ls_transfer_bytes(runner->plan, runner->problem, transfer);
        }
    return 0;
}

static int allocate(char **start, const ls_runner *runner, int64_t bytes, ls_error *err) {
    void *block = NULL;
    if (bytes) LS_TRY(runner->queues->allocate(&block, runner->machine->device, bytes, err));
    *start = block;
    return 0;
}

static int place(char **start, const ls_runner *runner, int64_t offset, int64_t bytes,
                 ls_error *err) {
    if (runner->machine->facts.separate_buffers) return allocate(start, runner, bytes, err);
    *start = runner->arena + offset;
    return 0;
}

int ls_place_arena(ls_runner *runner, ls_error *err) {
    const ls_plan *plan = runner->plan;
    if (!runner->queues) {
        LS_TRY(map_pages(&runner->arena, plan->arena_bytes, err));
        touch(runner, runner->arena, plan->arena_bytes);
    } else if (!runner->machine->facts.separate_buffers) {
        LS_TRY(allocate(&runner->arena, runner, plan->arena_bytes, err));
    }
    for (ls_region region = 0; region < LS_REGIONS; region++) {
        int64_t first = plan->regions[region].first, bytes = ls_region_bytes(plan, region);
        if (region < LS_IN_SAMPLES)
            LS_TRY(place(&runner->regions[region], runner, first,
                         region == LS_IN_SCRATCH ? 0 : bytes, err));
        for (int slot = 0; region >= LS_IN_SAMPLES && slot < LS_SLOTS; slot++)
            LS_TRY(place(&runner->slots[slot][region], runner, first + bytes / LS_SLOTS * slot,
                         bytes / LS_SLOTS, err));
    }
    return 0;
}

int ls_find_buffer(char **address, ls_runner *runner, const ls_program *program, int id,
                   ls_error *err) {
    const ls_buffer *buffer = &program->buffers[id];
    if (buffer->whole) {
        LS_TRY(ls_find_buffer(address, runner, program, buffer->whole, err));
        *address += buffer->offset;
        return 0;
    }
    if (buffer->region != LS_IN_SCRATCH || !runner->machine->facts.separate_buffers) {
        *address = runner->regions[buffer->region] + buffer->offset;
        return 0;
    }
    for (int i = 0; i < runner->buffer_count; i++) {
        const ls_separate_buffer *own = &runner->buffers[i];
        *address = own->start;
        if (own->offset == buffer->offset && own->bytes == buffer->bytes) return 0;
    }
    LS_TRY(LS_GROW(runner->buffers, runner->buffer_count, &runner->pool, err));
    LS_TRY(allocate(address, runner, buffer->bytes, err));
    runner->buffers[runner->buffer_count++] =
        (ls_separate_buffer){buffer->offset, buffer->bytes, *address};
    return 0;
}

void ls_unmap_host_memory(ls_runner *runner) {
    if (runner->queues) return;
    if (runner->arena) munmap(runner->arena, (size_t)runner->plan->arena_bytes);
    if (runner->transfer_block) munmap(runner->transfer_block, (size_t)runner->transfer_bytes);
}
