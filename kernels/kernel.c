#include "kernels/kernel.h"

#include "kernels/pixel_loss.h"
#include "kernels/quanta.h"
#include "kernels/sequence.h"
#include "kernels/tally.h"

#define R(role) LS_ROLE_BIT(LS_##role)

const ls_kernel_facts ls_kernel_table[LS_KERNEL_KINDS] = {
    [LS_INPUT] = {.name = "input", .writes = R(Y)},
    [LS_REORDER_FOR_CONV] = {.name = "pack_for_conv", .writes = R(REORDERED), .small = true},
    [LS_REORDER_FOR_CONV_GRAD] = {.name = "pack_for_conv_grad",
                                  .writes = R(REORDERED),
                                  .small = true},
    [LS_FOLD] = {.name = "fold", .writes = R(DW) | R(DB)},
    [LS_CONV] = {.name = "conv", .writes = R(Y)},
    [LS_CONV_GRAD] = {.name = "conv_grad", .writes = R(DX)},
    [LS_CONV_GRAD_WEIGHTS] = {.name = "conv_grad_weights", .writes = R(DW) | R(DB)},
    [LS_NORM_MEASURE] = {.name = "norm_measure", .writes = R(STATS) | R(TALLY)},
    [LS_NORM_RECALL] = {.name = "norm_recall", .writes = R(STATS)},
    [LS_NORM] = {"norm", R(Y) | R(MASK), 2, .overlays = {{LS_Y, LS_X}, {LS_Y, LS_RESIDUAL}}},
    [LS_NORM_GRAD] = {"norm_grad", R(DX) | R(DRESIDUAL) | R(DW) | R(DB), 3,
                      .overlays = {{LS_DRESIDUAL, LS_DY}, {LS_DX, LS_X}, {LS_DX, LS_DY}}},
    [LS_NORM_POOL] = {.name = "norm_pool", .writes = R(Y) | R(INDEX)},
    [LS_NORM_POOL_GRAD] = {"norm_pool_grad", R(DX) | R(DW) | R(DB), 1, .overlays = {{LS_DX, LS_X}}},
    [LS_GROUPNORM] = {"groupnorm", R(Y) | R(STATS), 1, .overlays = {{LS_Y, LS_X}}},
    [LS_GROUPNORM_GRAD] = {"groupnorm_grad", R(DX) | R(DW) | R(DB), 1,
                           .overlays = {{LS_DX, LS_DY}}},
    [LS_ACTIVATION] = {"activation", R(Y) | R(MASK), 2,
                       .overlays = {{LS_Y, LS_X}, {LS_Y, LS_RESIDUAL}}},
    [LS_ACTIVATION_GRAD] = {"activation_grad", R(DX), 2,
                            .overlays = {{LS_DX, LS_DY}, {LS_DX, LS_X}}},
    [LS_MAXPOOL] = {.name = "maxpool", .writes = R(Y) | R(INDEX)},
    [LS_MAXPOOL_GRAD] = {.name = "maxpool_grad", .writes = R(DX)},
    [LS_AVGPOOL] = {.name = "avgpool", .writes = R(Y)},
    [LS_AVGPOOL_GRAD] = {.name = "avgpool_grad", .writes = R(DX)},
    [LS_DROPOUT] = {"dropout", R(Y), 1, .overlays = {{LS_Y, LS_X}}},
    [LS_TRANSPOSE] = {.name = "transpose", .writes = R(Y)},
    [LS_MIX] = {"mix", R(Y), 1, .overlays = {{LS_Y, LS_X}}},
    [LS_FIND_LENGTHS] = {.name = "find_lengths", .writes = R(LENGTHS)},
    [LS_EMBEDDING] = {.name = "embedding", .writes = R(Y)},
    [LS_EMBEDDING_GRAD] = {.name = "embedding_grad", .writes = R(DW)},
    [LS_REORDER_FOR_LSTM] = {.name = "pack_for_lstm", .writes = R(REORDERED)},
    [LS_REORDER_FOR_LSTM_GRAD] = {.name = "pack_for_lstm_grad", .writes = R(REORDERED)},
    [LS_LSTM] = {.name = "lstm", .writes = R(Y) | R(GATES) | R(NEXT_STATE)},
    [LS_LSTM_GRAD] = {.name = "lstm_grad", .writes = R(DX) | R(DSTATE) | R(DW) | R(DU) | R(DB)},
    [LS_SEQUENCE_POOL] = {.name = "sequence_pool", .writes = R(Y) | R(NEXT_STATE)},
    [LS_SEQUENCE_POOL_GRAD] = {.name = "sequence_pool_grad", .writes = R(DX)},
    [LS_ELEMENTWISE] = {"elementwise", R(Y), 4,
                        .overlays = {{LS_Y, LS_X}, {LS_Y, LS_X2}, {LS_Y, LS_X3}, {LS_Y, LS_X4}}},
    [LS_COPY] = {.name = "copy", .writes = R(Y)},
    [LS_REDUCE] = {.name = "reduce", .writes = R(Y)},
    [LS_GATHER] = {.name = "gather", .writes = R(Y)},
    [LS_MATMUL] = {.name = "matmul", .writes = R(Y)},
    [LS_SOFTMAX] = {"softmax", R(Y), 1, .overlays = {{LS_Y, LS_X}}},
    [LS_SOFTMAX_GRAD] = {"softmax_grad", R(DX), 2, .overlays = {{LS_DX, LS_DY}, {LS_DX, LS_X}}},
    [LS_STANDARDIZE] = {"standardize", R(Y) | R(STATS), 1, .overlays = {{LS_Y, LS_X}}},
    [LS_STANDARDIZE_GRAD] = {"standardize_grad", R(DX), 2,
                             .overlays = {{LS_DX, LS_DY}, {LS_DX, LS_X}}},
    [LS_LOSS] = {.name = "loss", .writes = R(DX) | R(TALLY)},
    [LS_PIXEL_LOSS] = {.name = "pixel_loss", .writes = R(DX) | R(TALLY) | R(OVERLAPS)},
    [LS_ACCUMULATE] = {.name = "accumulate", .writes = R(SUMS) | R(BOUNDS), .small = true},
    [LS_CLEAR] = {.name = "clear", .writes = R(SUMS)},
    [LS_FIND_PLACES] = {.name = "find_places", .writes = R(PLACES)},
    [LS_ALIGN_TALLIES] = {.name = "align_tallies", .writes = R(TALLY)},
    [LS_CHECK_STEP] = {.name = "judge", .writes = R(VERDICT)},
    [LS_BLOCK_SQUARES] = {.name = "block_squares", .writes = R(SQUARES)},
    [LS_CLIP] = {.name = "clip", .writes = R(VERDICT)},
    [LS_BLOCK_NORMS] = {.name = "block_norms", .writes = R(SQUARES)},
    [LS_TRUST] = {.name = "trust", .writes = R(SCALES)},
    [LS_UPDATE] = {.name = "update", .writes = R(W) | R(MOMENTS)},
    [LS_NORM_COMMIT] = {.name = "norm_commit", .writes = R(RUNNING), .small = true},
    [LS_AVERAGE] = {.name = "average", .writes = R(AVERAGES)},
    [LS_SCRAMBLE] = {.name = "scramble", .writes = R(BYTES)},
    [LS_DIGEST] = {.name = "digest", .writes = R(HASH)},
};

const char *ls_precision_name(ls_precision precision) {
    static const char *const names[LS_PRECISIONS] = {"fp32", "tf32", "bf16", "fp16"};
    return names[precision];
}

bool ls_updates_role(const ls_kernel_desc *desc, ls_role role) {
    uint64_t updated =
        R(TALLY) | R(BOUNDS) | R(W) | R(MOMENTS) | R(AVERAGES) | R(SCALES) | R(RUNNING) | R(HASH);
    if (desc->kind == LS_ACCUMULATE) updated |= R(SUMS);
    if (desc->kind == LS_CLIP) updated |= R(VERDICT);
    if (desc->sequence.adds) updated |= R(Y) | R(DW) | R(DU) | R(DB);
    if (desc->gradient.adds_to_dx) updated |= R(DX);
    return LS_ROLE_BIT(role) & updated & ls_kernel_table[desc->kind].writes;
}

/* Values in W or DW. */
static int64_t weight_count(const ls_kernel_desc *desc) {
    if (desc->kind == LS_ACCUMULATE) return ls_length(desc->sums.rows) * desc->sums.grid.width;
    if (ls_walks_blocks(desc->kind)) return 0;
    if (desc->kind == LS_AVERAGE) return desc->count;
    if (!desc->conv.groups) return desc->x.c;
    return ls_times(ls_times(desc->y.c, ls_taps(desc)), desc->conv.channels / desc->conv.groups);
}

static int64_t tally_bytes(const ls_kernel_desc *desc) {
    if (desc->kind == LS_CHECK_STEP) return sizeof(ls_totals);
    if (ls_is_loss(desc->kind)) return 2 * LS_SIZEOF(ls_exact_sum);
    return (ls_has_role(desc, LS_PLACES) ? desc->count : 2 * desc->x.c + 1) * LS_SIZEOF(ls_tally);
}

static int64_t table_bytes(const ls_kernel_desc *desc) {
    if (desc->kind == LS_INPUT) return 8 * desc->x.c;
    if (!ls_is_loss(desc->kind)) return desc->count * LS_SIZEOF(ls_block);
    return desc->x.c * (ls_answer_in(desc) == LS_REAL_VALUES ? LS_SIZEOF(ls_target_scale) : 4);
}

/* Of the arguments on the way from gradients to new weights. 0 for any other. */
static int64_t step_argument_bytes(const ls_kernel_desc *desc, ls_role role) {
    bool accumulates = desc->kind == LS_ACCUMULATE;
    switch (role) {
    case LS_CONTROL: return sizeof(ls_control);
    case LS_SCALES: return desc->kind == LS_CHECK_STEP ? desc->count * LS_SIZEOF(ls_scale) : 0;
    case LS_CODES:
    case LS_BOUNDS: return accumulates ? ls_line_count(&desc->sums.grid) : desc->sums.lines;
    case LS_PLACES: return desc->count;
    case LS_SUMS:
        return accumulates ? 4 * weight_count(desc) : desc->kind == LS_CLEAR ? desc->count : 0;
    case LS_MOMENTS:
        return ls_length(desc->optimizer.shard) * 4 * ls_moment_count(&desc->optimizer);
    case LS_AVERAGES: return 4 * desc->count;
    case LS_SQUARES:
        return desc->count * (desc->kind == LS_BLOCK_NORMS || desc->kind == LS_TRUST
                                  ? LS_SIZEOF(ls_norms)
                                  : LS_SIZEOF(double));
    case LS_VERDICT: return sizeof(ls_verdict);
    default: return 0;
    }
}

int64_t ls_argument_bytes(const ls_kernel_desc *desc, ls_role role) {
    int64_t element = ls_dtype_bytes(ls_activation_dtype(desc->precision));
    ls_kernel_kind kind = desc->kind;
    if (ls_is_general(kind)) return ls_general_bytes(desc, role, false);
    int64_t bytes = ls_is_sequence_kernel(kind) ? ls_sequence_argument_bytes(desc, role) : -1;
    if (bytes >= 0) return bytes;
    switch (role) {
    case LS_X:
    case LS_DX:
        return ls_times(ls_elements(desc->x),
                        kind == LS_INPUT ? ls_dtype_bytes(desc->input.stored) : element);
    case LS_Y:
    case LS_DY:
    case LS_RESIDUAL:
    case LS_DRESIDUAL: return ls_times(ls_elements(desc->y), element);
    case LS_W: return 4 * weight_count(desc);
    case LS_DW: return ls_dtype_bytes(ls_dw_dtype(desc)) * weight_count(desc);
    case LS_NORM_W:
    case LS_NORM_B:
    case LS_B:
    case LS_DB: return 4 * desc->y.c;
    case LS_NORM_STATS:
    case LS_STATS:
        if (kind == LS_GROUPNORM || kind == LS_GROUPNORM_GRAD)
            return ls_times(desc->x.n, 8 * desc->count);
        return ls_times(ls_ceil_div(desc->x.n, ls_norm_group(desc)), 8 * desc->x.c);
    case LS_MASK:
        return ls_elements((ls_shape){desc->y.n, desc->y.h, desc->y.w, ls_ceil_div(desc->y.c, 8)});
    case LS_INDEX:
        return ls_times(ls_elements(desc->y), ls_dtype_bytes(ls_index_dtype(&desc->window)));
    case LS_RUNNING: return 8 * desc->y.c;
    case LS_TALLY: return tally_bytes(desc);
    case LS_IDS: return 8 * desc->x.n;
    case LS_TARGETS: return ls_times(4 * desc->x.n, ls_terms_of_sample(desc));
    case LS_OVERLAPS: return ls_times(desc->x.n * desc->x.c, LS_SIZEOF(ls_overlap));
    case LS_TABLE: return table_bytes(desc);
    case LS_BYTES: return desc->count;
    case LS_HASH: return sizeof(uint64_t);
    default: return step_argument_bytes(desc, role);
    }
}
