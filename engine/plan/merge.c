/* merge.c: gathers small kernels into runs, each of which is one launch. */
#include "plan/program.h"

/* Of inputs that a run keeps alive. Past this, its launch costs little beside its work. */
#define MOST_WAITING_BYTES (8 * LS_MIB)

typedef struct {
    ls_program *program;
    int done; /* launches that have their new places */
    ls_launch waiting[LS_MOST_MERGED];
    int count;
    int64_t bytes;
} run;

static void end_run(run *small) {
    for (int i = 0; i < small->count; i++) {
        small->waiting[i].held = i + 1 < small->count;
        small->program->launches[small->done++] = small->waiting[i];
    }
    small->count = 0;
    small->bytes = 0;
}

static void join_run(run *small, ls_launch launch) {
    const ls_kernel_desc *desc = ls_desc_of(&launch);
    if (small->count && ls_desc_of(small->waiting)->kind != desc->kind) end_run(small);
    small->waiting[small->count++] = launch;
    for (int k = 0; k < launch.count; k++)
        if (ls_scratch_buffer(small->program, &launch, k) && !ls_launch_writes(&launch, k))
            small->bytes += ls_argument_bytes(desc, launch.roles[k]);
    if (small->count == LS_MOST_MERGED || small->bytes >= MOST_WAITING_BYTES) end_run(small);
}

void ls_merge_launches(ls_program *program, int bucket_count) {
    run small = {.program = program};
    for (int i = 0, bucket = 0; i < program->launch_count; i++) {
        ls_launch launch = program->launches[i];
        while (bucket < bucket_count && program->bucket_ends[bucket] < i)
            bucket++;
        bool reads_statistics = launch.kernel && ls_desc_of(&launch)->kind == LS_AVERAGE;
        if (i == program->prologue || reads_statistics || launch.collective == LS_START_SUMS ||
            (bucket < bucket_count && program->bucket_ends[bucket] == i))
            end_run(&small);
        /* Outside the prologue, weights are reordered for the very next launch. */
        if (launch.kernel && ls_kernel_table[ls_desc_of(&launch)->kind].small &&
            (i < program->prologue || ls_find_argument(&launch, LS_REORDERED) < 0))
            join_run(&small, launch);
        else
            program->launches[small.done++] = launch;
    }
    end_run(&small);
}
