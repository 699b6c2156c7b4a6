/* scratch.c: turns a program's scratch buffers into lifetimes.
 *
 * An output takes over an input's memory where the kernel allows it and the input dies there.
 */
#include "plan/arena.h"

typedef struct {
    int last_use;
    int lifetime; /* its index */
    bool is_workspace, is_weight_copy, is_sums;
} buffer_life;

static void find_uses(buffer_life *lives, const ls_program *program) {
    for (int i = 0, runs_at = 0; i < program->launch_count; i++) {
        const ls_launch *launch = &program->launches[i];
        for (runs_at = (int)ls_max(runs_at, i); program->launches[runs_at].held;)
            runs_at++;
        for (int k = 0; k < launch->count; k++) {
            buffer_life *life = &lives[ls_scratch_buffer(program, launch, k)];
            if (ls_launch_writes(launch, k)) {
                life->is_workspace = launch->roles[k] == LS_WORKSPACE;
                life->is_weight_copy = launch->roles[k] == LS_REORDERED || i < program->prologue ||
                                       launch->collective == LS_START_GATHER;
                life->is_sums |= launch->collective == LS_OPEN_SUMS;
                life->last_use = i;
            } else {
                /* What the prologue made serves every later micro-batch too. */
                bool lasts = i >= program->prologue && life->last_use < program->prologue;
                life->last_use =
                    lasts ? program->launch_count : (int)ls_max(life->last_use, runs_at);
            }
        }
    }
    lives[program->output].last_use = program->launch_count;
}

/* The input whose memory the launch's `k`th argument can take, or 0. */
static int find_overlay(const ls_program *program, int at, int k, const buffer_life *lives,
                        const ls_lifetime *lifetimes) {
    const ls_launch *launch = &program->launches[at];
    if (launch->collective) return 0;
    const ls_kernel_facts *facts = &ls_kernel_table[ls_desc_of(launch)->kind];
    for (const ls_overlay *overlay = facts->overlays;
         overlay < facts->overlays + facts->overlay_count; overlay++) {
        if (overlay->output != launch->roles[k] || !ls_may_overlay(ls_desc_of(launch), *overlay))
            continue;
        int input = ls_scratch_buffer(program, launch, ls_find_argument(launch, overlay->input)),
            mentions = 0;
        for (int other = 0; input && other < launch->count; other++) {
            int id = ls_scratch_buffer(program, launch, other);
            mentions += id && other != k && lives[id].lifetime == lives[input].lifetime;
        }
        if (mentions == 1 && lifetimes[lives[input].lifetime].last == at &&
            program->buffers[input].bytes == program->buffers[launch->buffers[k]].bytes)
            return input;
    }
    return 0;
}

int ls_place_scratch(ls_scratch *scratch, ls_program *program, int64_t good_enough, ls_pool *pool,
                     ls_error *err) {
    *scratch = (ls_scratch){0};
    buffer_life *lives;
    ls_lifetime *lifetimes;
    LS_TRY(LS_NEW(lives, program->buffer_count + 1, pool, err));
    LS_TRY(LS_NEW(lifetimes, program->buffer_count + 1, pool, err));
    find_uses(lives, program);

    int count = 1; /* lifetime 0 is empty, and belongs to the buffers that are not in scratch */
    for (int i = 0; i < program->launch_count; i++) {
        const ls_launch *launch = &program->launches[i];
        for (int k = launch->count - 1; k >= 0; k--) { /* DRESIDUAL chooses before DX */
            int id = ls_scratch_buffer(program, launch, k);
            if (!id || !ls_launch_writes(launch, k) || lives[id].lifetime) continue;
            int input = find_overlay(program, i, k, lives, lifetimes);
            lives[id].lifetime = input ? lives[input].lifetime : count++;
            ls_lifetime *lifetime = &lifetimes[lives[id].lifetime];
            if (!input) lifetime->first = i;
            lifetime->last = lives[id].last_use;
            lifetime->bytes = ls_round_up(program->buffers[id].bytes, LS_ALIGNMENT);
        }
    }
    LS_TRY(ls_place_lifetimes(&scratch->placement, lifetimes, count, good_enough, pool, err));

    int busiest = scratch->placement.busiest;
    for (int id = 1; id < program->buffer_count; id++) {
        ls_lifetime *lifetime = &lifetimes[lives[id].lifetime];
        if (program->buffers[id].region == LS_IN_SCRATCH && !program->buffers[id].whole)
            program->buffers[id].offset = lifetime->offset;
        if (busiest < lifetime->first || lifetime->last < busiest) continue;
        if (lives[id].is_workspace) scratch->workspace_bytes += lifetime->bytes;
        if (lives[id].is_sums) scratch->sum_bytes += lifetime->bytes;
        if (lives[id].is_weight_copy && !lives[id].is_workspace)
            scratch->weight_copy_bytes += lifetime->bytes;
        if (lives[id].is_weight_copy) lifetime->bytes = 0; /* it is counted, whoever took it over */
    }
    return 0;
}
