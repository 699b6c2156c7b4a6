#include "plan/ladders.h"

#include "passes/passes.h"

enum { AUTO_NORM_GROUP = 32 };
enum { WIDEST_COLUMN = 16 }; /* tiles across, at which at most a quarter more are run */

/* More samples at once fall out of a processor's cache, and gain a GPU nothing in inference. */
static const int64_t fastest_micro_batch[LS_SIDES] = {[LS_HOST] = 32, [LS_DEVICE] = 256};
/* Likewise of pixels, where each has an answer. */
static const int64_t fastest_pixels[LS_SIDES] = {[LS_HOST] = 1 << 16, [LS_DEVICE] = 1 << 22};
static const int64_t ample_workspace[LS_SIDES] = {[LS_HOST] = 256 * LS_MIB, [LS_DEVICE] = LS_GIB};
/* Larger layers are sliced under any cap, so that the result does not follow the cap. */
static const int64_t ample_slice[LS_SIDES] = {[LS_HOST] = 16 * LS_MIB, [LS_DEVICE] = 256 * LS_MIB};

typedef struct {
    int64_t values[LS_MOST_RUNGS];
    int count;
} ladder;

static void add_rung(ladder *steps, int64_t value) {
    if (steps->count && steps->values[steps->count - 1] == value) return;
    steps->values[steps->count < LS_MOST_RUNGS ? steps->count++ : LS_MOST_RUNGS - 1] = value;
}

static ladder falling(int64_t from, int64_t to, int64_t divisor) {
    ladder steps = {0};
    for (; from > to; from /= divisor)
        add_rung(&steps, from);
    add_rung(&steps, to);
    return steps;
}

static ladder only(int64_t value) {
    return (ladder){{value}, 1};
}

static ladder switch_ladder(ls_switch setting, int64_t most) {
    ladder steps = {0};
    for (int64_t value = setting == LS_ON ? most : 0; value <= (setting == LS_OFF ? 0 : most);
         value++)
        add_rung(&steps, value);
    return steps;
}

static ladder norm_group_ladder(const ls_rungs *place) {
    const ls_problem *problem = place->problem;
    int64_t batch = problem->settings->training.batch_size, best = ls_min(AUTO_NORM_GROUP, batch);
    if (place->fixed.norm_group) return only(ls_min(place->fixed.norm_group, batch));
    if (!problem->training.used || !problem->network->measures_norms) return only(best);
    return falling(best, ls_min(best, LS_LEAST_AUTO_NORM_GROUP), 2);
}

static int64_t chosen(const ladder *steps, int rung) {
    return steps->values[ls_min(rung, steps->count - 1)];
}

/* Each rung is the smallest size that does a rank's share in so many micro-batches. */
static ladder micro_batch_ladder(const ls_rungs *place) {
    const ls_problem *problem = place->problem;
    int64_t batch = problem->settings->training.batch_size;
    int64_t best = fastest_micro_batch[problem->arena_side], fixed = place->fixed.micro_batch;
    const ls_source *source = problem->training.used ? &problem->training : &problem->inference;
    if (problem->network->input.masked)
        best = ls_min(
            best, ls_max(fastest_pixels[problem->arena_side] / ls_pixel_count(&source->form), 1));
    if (!problem->training.used) return fixed ? only(fixed) : falling(best, 1, 2);
    if (fixed) return only(ls_min(fixed, batch));

    ladder groups = norm_group_ladder(place), steps = {0};
    int64_t unit = ls_min(
        batch, ls_micro_batch_unit(problem, chosen(&groups, place->rungs[LS_NORM_GROUP_LADDER])));
    int64_t share = problem->arena_side == LS_DEVICE
                        ? ls_ceil_div(ls_ceil_div(batch, unit), problem->ranks)
                        : ls_max(1, ls_min(best, batch) / unit);
    for (int64_t turns = 1; turns < share; turns += 1 + turns / 4)
        add_rung(&steps, ls_min(batch, unit * ls_ceil_div(share, turns)));
    add_rung(&steps, unit);
    return steps;
}

static ladder shuffle_buffer_ladder(const ls_rungs *place) {
    const ls_problem *problem = place->problem;
    if (place->fixed.shuffle_buffer || !problem->training.used || problem->training.form.masked)
        return only(place->fixed.shuffle_buffer);
    ls_buffer_range range = ls_shuffle_buffer_range(
        problem->training.dataset, &problem->training.form, problem->settings->training.batch_size);
    return falling(range.preferred, range.least, 2);
}

static ladder column_ladder(const ls_rungs *place) {
    const ls_problem *problem = place->problem;
    bool tiles = problem->inference.used && problem->network->input.masked;
    return tiles && !place->fixed.column_tiles ? falling(WIDEST_COLUMN, 1, 2)
                                               : only(place->fixed.column_tiles);
}

static ladder workspace_ladder(const ls_rungs *place) {
    if (place->fixed.workspace >= 0) return only(place->fixed.workspace);
    ladder steps = falling(ample_workspace[place->problem->arena_side], 256 * LS_KIB, 4);
    add_rung(&steps, 0);
    return steps;
}

static ladder slice_ladder(const ls_rungs *place) {
    if (place->fixed.slice) return only(place->fixed.slice);
    int64_t ample = ample_slice[place->problem->arena_side];
    ladder steps = only(ample);
    for (int64_t bytes = ample / 4; bytes >= ample / 16; bytes /= 4)
        if (bytes < place->problem->network->largest_weight) add_rung(&steps, bytes);
    return steps;
}

/* From the most that the settings ask for to the most they allow. Inference has only weights. */
static ladder shard_ladder(const ls_problem *problem) {
    const ls_memory_settings *memory = &problem->settings->memory;
    const ls_switch asked[] = {LS_AUTO, memory->shard_optimizer, memory->shard_gradients,
                               memory->shard_weights};
    ladder steps = only(LS_SHARD_NOTHING);
    if (problem->ranks == 1 || problem->runs_alone) return steps;
    for (ls_sharding level = LS_SHARD_OPTIMIZER;
         level <= LS_SHARD_WEIGHTS && asked[level] != LS_OFF; level++) {
        if (!problem->training.used && level < LS_SHARD_WEIGHTS) continue;
        if (asked[level] == LS_ON) steps.count = 0;
        add_rung(&steps, level);
    }
    return steps;
}

static ladder ladder_of(const ls_rungs *place, ls_ladder which) {
    const ls_problem *problem = place->problem;
    const ls_memory_settings *memory = &problem->settings->memory;
    bool trains = problem->training.used;
    switch (which) {
    case LS_HOIST_LADDER: return (ladder){{true, false}, 2};
    case LS_MICRO_BATCH_LADDER: return micro_batch_ladder(place);
    case LS_WORKSPACE_LADDER: return workspace_ladder(place);
    case LS_COLUMN_LADDER: return column_ladder(place);
    case LS_SHARD_LADDER: return shard_ladder(problem);
    case LS_SLICE_LADDER: return slice_ladder(place);
    case LS_RECOMPUTE_LADDER:
        return switch_ladder(trains ? memory->recompute : LS_OFF, LS_RECOMPUTE_LEVELS);
    case LS_THREADS_LADDER: return falling(problem->threads, 1, 2);
    case LS_SHUFFLE_BUFFER_LADDER: return shuffle_buffer_ladder(place);
    case LS_NORM_GROUP_LADDER: return norm_group_ladder(place);
    case LS_LADDERS: break;
    }
    return only(0);
}

ls_rungs ls_top_rungs(const ls_problem *problem) {
    const ls_settings *settings = problem->settings;
    return (ls_rungs){problem, .fixed = {.micro_batch = settings->training.micro_batch,
                                         .norm_group = settings->model.norm_group,
                                         .workspace = settings->memory.workspace,
                                         .slice = settings->memory.slice,
                                         .shuffle_buffer = settings->data.shuffle_buffer}};
}

int ls_count_rungs(const ls_rungs *place, ls_ladder which) {
    return ladder_of(place, which).count;
}

ls_choices ls_choices_at(const ls_rungs *place) {
    int64_t values[LS_LADDERS];
    for (ls_ladder which = 0; which < LS_LADDERS; which++) {
        ladder steps = ladder_of(place, which);
        values[which] = chosen(&steps, place->rungs[which]);
    }
    return (ls_choices){.hoist =
                            values[LS_HOIST_LADDER] && values[LS_SHARD_LADDER] < LS_SHARD_WEIGHTS,
                        .micro_batch = values[LS_MICRO_BATCH_LADDER],
                        .workspace = values[LS_WORKSPACE_LADDER],
                        .column_tiles = values[LS_COLUMN_LADDER],
                        .shard = (ls_sharding)values[LS_SHARD_LADDER],
                        .slice = values[LS_SLICE_LADDER],
                        .recompute = (int)values[LS_RECOMPUTE_LADDER],
                        .threads = (int)values[LS_THREADS_LADDER],
                        .shuffle_buffer = values[LS_SHUFFLE_BUFFER_LADDER],
                        .norm_group = values[LS_NORM_GROUP_LADDER]};
}
