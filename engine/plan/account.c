/* account.c: lays out the arena, and adds up everything else that a rank holds. */
#include "optim/peaks.h"
#include "plan/shards.h"

/* Code and data of this program and of the libraries that every run loads. */
#define PROGRAM_BYTES (20 * LS_MIB)

const char *const ls_part_names[LS_PARTS] = {
    "weights",       "gradients", "optimizer",    "activations",
    "weight_copies", "workspace", "data_buffers", "libraries",
};

/* Larger tiles than patches take no more pixels at once. */
int64_t ls_inference_samples(const ls_problem *problem, const ls_choices *choices) {
    if (!problem->training.form.masked) return choices->micro_batch;
    int64_t pixels = ls_times(choices->micro_batch, ls_pixel_count(&problem->training.form));
    return ls_min(ls_max(pixels / ls_pixel_count(&problem->inference.form), 1),
                  choices->micro_batch);
}

ls_loader_request ls_plan_loader(const ls_problem *problem, const ls_choices *choices,
                                 bool training) {
    int64_t batch = problem->training.used ? problem->settings->training.batch_size : 1;
    return (ls_loader_request){
        .subset = training ? problem->training.subset : problem->inference.subset,
        .training = training,
        .seed = problem->settings->training.seed,
        .shuffle_buffer = training ? choices->shuffle_buffer : 0,
        /* Inference keeps every rank busy, in the room that training has. */
        .batch_size = training ? batch : ls_round_up(batch, choices->micro_batch * problem->ranks),
        .micro_batch = choices->micro_batch,
        .threads = choices->threads,
        .tile = !training && problem->network->input.masked ? &problem->inference.form : NULL,
        .outputs = problem->network->outputs,
        .column_tiles = choices->column_tiles,
    };
}

/* Room for the inputs, or the targets, of so many samples for training or so many for inference. */
static int64_t room_for(const ls_problem *problem, int64_t trained, int64_t inferred,
                        bool targets) {
    const ls_sample_form *one = &problem->training.form, *other = &problem->inference.form;
    return ls_max(ls_times(trained, targets ? ls_target_bytes(one) : ls_sample_bytes(one)),
                  ls_times(inferred, targets ? ls_target_bytes(other) : ls_sample_bytes(other)));
}

/* Weights pass to and from files in pieces, of whole rows where those must be reordered. */
static int64_t staging_bytes(const ls_network *network) {
    int64_t elements = ls_max(64 * LS_KIB, 2 * network->input.shape.c);
    for (int i = 0; i < network->parameter_count; i++)
        elements = ls_max(elements, ls_parameter_row(&network->parameters[i]));
    return 4 * elements;
}

int64_t ls_transfer_bytes(const ls_plan *plan, const ls_problem *problem, ls_transfer transfer) {
    const ls_network *network = problem->network;
    int64_t scores =
        ls_times(plan->scored_samples, ls_score_count(network, &problem->inference.form));
    int64_t lines = problem->training.used ? network->lines[LS_UNFROZEN_PHASE] : 0;
    const int64_t bytes[LS_TRANSFERS] = {
        [LS_FOR_SAMPLES] = room_for(problem, plan->rank_samples, plan->scored_samples, false),
        [LS_FOR_IDS] = plan->rank_samples * LS_SIZEOF(int64_t),
        [LS_FOR_TARGETS] = room_for(problem, plan->rank_samples, plan->scored_samples, true),
        [LS_FOR_RAW_SCORES] = 4 * scores,
        [LS_FOR_SCORES] = 4 * scores,
        [LS_FOR_SCALES] = network->parameter_count * LS_SIZEOF(ls_scale),
        [LS_FOR_BOUNDS] = lines,
        [LS_FOR_CODES] = lines,
        [LS_FOR_PEAKS] = problem->training.used ? ls_peak_count(network) * LS_SIZEOF(ls_peak) : 0,
        [LS_FOR_STEERING] = sizeof(ls_steering),
        [LS_FOR_STAGING] = staging_bytes(network),
        [LS_FOR_REORDERING] = staging_bytes(network),
    };
    return ls_round_up(bytes[transfer], LS_ALIGNMENT);
}

static void add_region(ls_plan *plan, int64_t *parts, ls_region region, ls_part part,
                       int64_t bytes) {
    plan->regions[region] = (ls_span){plan->arena_bytes, plan->arena_bytes + bytes};
    plan->arena_bytes += ls_round_up(bytes, LS_ALIGNMENT);
    parts[part] += ls_round_up(bytes, LS_ALIGNMENT);
}

static void lay_out_training(ls_plan *plan, const ls_problem *problem, int64_t *parts) {
    const ls_network *network = problem->network;
    int64_t parameters = network->parameter_count;
    add_region(plan, parts, LS_IN_MOMENTS, LS_PART_OPTIMIZER,
               4 * ls_held_elements(plan, LS_IN_MOMENTS) * ls_moment_count(&plan->optimizer));
    if (problem->settings->training.ema > 0)
        add_region(plan, parts, LS_IN_AVERAGES, LS_PART_OPTIMIZER,
                   4 * ls_held_elements(plan, LS_IN_AVERAGES));
    if (ls_takes_trust(plan->optimizer.kind))
        add_region(plan, parts, LS_IN_NORMS, LS_PART_OPTIMIZER,
                   plan->block_count * LS_SIZEOF(ls_norms));

    const struct {
        ls_region region;
        int64_t bytes;
    } gradients[] = {
        {LS_IN_SUMS, 4 * ls_held_elements(plan, LS_IN_SUMS)},
        {LS_IN_TALLIES, ls_tally_bytes(network, LS_UNFROZEN_PHASE)},
        {LS_IN_BOUNDS, ls_bound_bytes(network, LS_UNFROZEN_PHASE)},
        {LS_IN_CODES, network->lines[LS_UNFROZEN_PHASE]},
        {LS_IN_SQUARES, plan->block_count * LS_SIZEOF(double)},
        {LS_IN_VERDICT, sizeof(ls_verdict)},
        {LS_IN_SCALES, parameters * LS_SIZEOF(ls_scale)},
        {LS_IN_BLOCKS, plan->block_count * LS_SIZEOF(ls_block)},
        {LS_IN_LOSS_TABLE, network->outputs * LS_SIZEOF(ls_target_scale)},
    };
    for (int i = 0; i < LS_COUNT(gradients); i++)
        add_region(plan, parts, gradients[i].region, LS_PART_GRADIENTS, gradients[i].bytes);
}

static void lay_out_arena(ls_plan *plan, const ls_problem *problem) {
    int64_t *parts = plan->parts[problem->arena_side];
    add_region(plan, parts, LS_IN_WEIGHTS, LS_PART_WEIGHTS,
               4 * ls_held_elements(plan, LS_IN_WEIGHTS));
    add_region(plan, parts, LS_IN_CONSTANTS, LS_PART_WEIGHTS, ls_constant_bytes(problem->network));
    add_region(plan, parts, LS_IN_CONTROL, LS_PART_DATA, sizeof(ls_control));
    add_region(plan, parts, LS_IN_HASHES, LS_PART_DATA, 2 * LS_SIZEOF(uint64_t));
    add_region(plan, parts, LS_IN_INPUT_TABLE, LS_PART_DATA,
               2 * ls_input_table_bytes(problem->network));
    if (problem->training.used) lay_out_training(plan, problem, parts);

    add_region(plan, parts, LS_IN_SCRATCH, LS_PART_ACTIVATIONS, plan->scratch.placement.bytes);
    parts[LS_PART_WORKSPACE] = plan->scratch.workspace_bytes;
    parts[LS_PART_WEIGHT_COPIES] = plan->scratch.weight_copy_bytes;
    parts[LS_PART_GRADIENTS] += plan->scratch.sum_bytes;
    parts[LS_PART_ACTIVATIONS] -=
        parts[LS_PART_WORKSPACE] + parts[LS_PART_WEIGHT_COPIES] + plan->scratch.sum_bytes;

    /* Kernels on the host read the batch where the loader put it. */
    if (problem->arena_side == LS_HOST) return;
    int64_t trained = plan->choices.micro_batch;
    int64_t inferred = problem->inference.used ? ls_inference_samples(problem, &plan->choices) : 0;
    int64_t slots[] = {room_for(problem, trained, inferred, false), trained * LS_SIZEOF(int64_t),
                       room_for(problem, trained, inferred, true)};
    for (ls_region region = LS_IN_SAMPLES; region <= LS_IN_TARGETS; region++) {
        int64_t slot = slots[region - LS_IN_SAMPLES];
        add_region(plan, parts, region, LS_PART_DATA, LS_SLOTS * ls_round_up(slot, LS_ALIGNMENT));
    }
}

static int64_t loader_bytes(const ls_plan *plan, const ls_problem *problem, bool training) {
    const ls_source *source = training ? &problem->training : &problem->inference;
    if (!source->used) return 0;
    ls_loader_request request = ls_plan_loader(problem, &plan->choices, training);
    return ls_loader_bytes(source->dataset, &source->form, &request, problem->ranks);
}

/* The compiler's own. The layers' settings and names come to about as much as their graphs. */
static int64_t table_bytes(const ls_plan *plan, const ls_problem *problem) {
    const ls_network *network = problem->network;
    return plan->program_bytes + plan->compiling_bytes + plan->block_count * LS_SIZEOF(ls_block) +
           2 * (network->graph.bytes + network->laid_out.bytes +
                (network->tiled.nodes != network->laid_out.nodes ? network->tiled.bytes : 0) +
                ls_constant_bytes(network));
}

void ls_plan_account(ls_plan *plan, const ls_problem *problem) {
    const ls_device_facts *facts = problem->kernels->facts;
    lay_out_arena(plan, problem);
    plan->rank_samples = ls_plan_loader(problem, &plan->choices, false).batch_size / problem->ranks;
    if (problem->inference.used)
        plan->scored_samples = problem->network->input.masked
                                   ? ls_inference_samples(problem, &plan->choices)
                                   : plan->rank_samples;

    int64_t *host = plan->parts[LS_HOST];
    for (ls_transfer transfer = 0; transfer < LS_TRANSFERS; transfer++)
        host[LS_PART_DATA] +=
            ls_transfer_copies(problem, transfer) * ls_transfer_bytes(plan, problem, transfer);
    host[LS_PART_DATA] += problem->result_bytes + loader_bytes(plan, problem, true) +
                          loader_bytes(plan, problem, false);
    host[LS_PART_LIBRARIES] =
        PROGRAM_BYTES + table_bytes(plan, problem) + ls_comm_library_bytes(problem->ranks) +
        facts->host_library_bytes + facts->host_thread_bytes * (plan->choices.threads - 1) +
        facts->host_kernel_bytes * ls_kernel_cache_convolutions(problem->kernels);
    plan->parts[LS_DEVICE][LS_PART_LIBRARIES] = problem->device_library_bytes;

    for (ls_side side = 0; side < LS_SIDES; side++) {
        plan->parts[side][LS_PART_LIBRARIES] += problem->surplus[side];
        for (ls_part part = 0; part < LS_PARTS; part++)
            plan->bytes[side] += plan->parts[side][part];
    }
}
