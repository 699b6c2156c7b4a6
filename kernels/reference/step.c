/* step.c: the way from a micro-batch's gradients to new weights. */
#include "kernels/optimizer.h"
#include "kernels/quanta.h"
#include "kernels/reference/reference.h"

static void raise_bound(uint8_t *bound, float gradient) {
    *bound = (uint8_t)ls_max(*bound, ls_bound_of(gradient));
}

void ls_reference_accumulate(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_grid *grid = &desc->sums.grid;
    uint32_t *sums = arguments[LS_SUMS];
    uint8_t *bounds = arguments[LS_BOUNDS];
    float rest = ls_per_quantum_rest(arguments[LS_CONTROL]);
    for (int64_t i = 0; i < ls_length(desc->sums.rows) * grid->width; i++) {
        float gradient = ls_load(arguments[LS_DW], i, ls_dw_dtype(desc));
        ls_cell cell = ls_cell_of(grid, desc->sums.rows.first * grid->width + i);
        int code = ls_code_at(arguments[LS_CODES], grid, cell);
        sums[i] += (uint32_t)ls_to_quanta(gradient, code, rest);
        raise_bound(&bounds[0], gradient);
        raise_bound(&bounds[ls_row_line(cell.row)], gradient);
        if (grid->columns) raise_bound(&bounds[ls_column_line(grid, cell.column)], gradient);
    }
}

void ls_reference_clear(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    memset(arguments[LS_SUMS], 0, (size_t)desc->count);
}

void ls_reference_check_step(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const uint8_t *bounds = arguments[LS_BOUNDS], *codes = arguments[LS_CODES];
    const ls_scale *scales = arguments[LS_SCALES];
    const ls_control *control = arguments[LS_CONTROL];
    uint8_t flaws = 0;
    for (int64_t i = 0; i < desc->sums.lines; i++)
        flaws |= ls_line_overflows(bounds[i], codes[i], control);
    for (const ls_scale *scale = scales; scale < scales + desc->count; scale++)
        flaws |= !scale->frozen &&
                 !ls_tensor_is_served(bounds[scale->first_line], codes[scale->first_line], control);
    *(ls_verdict *)arguments[LS_VERDICT] = ls_verdict_of(!flaws, arguments[LS_TALLY], control);
}

/* Of element `i` of the flat parameters, but for LS_QUANTUM_REST. */
static float quantum_at(void *const arguments[LS_ROLES], const ls_scale *scale, int64_t i) {
    const uint8_t *codes = (const uint8_t *)arguments[LS_CODES] + scale->first_line;
    return ls_quantum(ls_code_at(codes, &scale->grid, ls_cell_of(&scale->grid, i - scale->first)));
}

void ls_reference_block_squares(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_block *blocks = arguments[LS_TABLE];
    const ls_scale *scales = arguments[LS_SCALES];
    const int32_t *sums = arguments[LS_SUMS];
    double *squares = arguments[LS_SQUARES];
    for (int64_t b = 0; b < desc->count; b++) {
        squares[b] = 0;
        for (int64_t i = blocks[b].first; i < blocks[b].first + blocks[b].count; i++) {
            double gradient = sums[i - desc->optimizer.shard.first] * LS_QUANTUM_REST *
                              quantum_at(arguments, &scales[blocks[b].parameter], i);
            squares[b] += gradient * gradient;
        }
    }
}

void ls_reference_clip(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const double *squares = arguments[LS_SQUARES];
    ls_verdict *verdict = arguments[LS_VERDICT];
    double sum = 0;
    for (int64_t b = 0; b < desc->count; b++)
        sum += squares[b];
    verdict->factor = ls_clipped_factor(verdict->factor, sum, desc->clip_norm);
}

/* Of element `i` of the flat parameters. */
static ls_weight_state state_at(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                                const ls_scale *scale, int64_t i) {
    const int32_t *sums = arguments[LS_SUMS];
    const float *weights = arguments[LS_W], *moments = arguments[LS_MOMENTS];
    int kept = ls_moment_count(&desc->optimizer);
    int64_t at = i - desc->optimizer.shard.first;
    return (ls_weight_state){weights[at],
                             ls_from_quanta(sums[at], quantum_at(arguments, scale, i),
                                            ls_gain_of(arguments[LS_VERDICT])),
                             kept > 0 ? moments[at] : 0,
                             kept > 1 ? moments[at + ls_length(desc->optimizer.shard)] : 0};
}

static bool applies(void *const arguments[LS_ROLES]) {
    return ((const ls_verdict *)arguments[LS_VERDICT])->apply;
}

void ls_reference_block_norms(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_block *blocks = arguments[LS_TABLE];
    ls_norms *squares = arguments[LS_SQUARES];
    for (int64_t b = 0; b < desc->count; b++) {
        const ls_scale *scale = (const ls_scale *)arguments[LS_SCALES] + blocks[b].parameter;
        ls_step_terms by = ls_step_terms_of(desc->optimizer, *scale, arguments[LS_CONTROL]);
        squares[b] = (ls_norms){0};
        for (int64_t k = 0; applies(arguments) && k < blocks[b].count; k++) {
            ls_weight_state at = state_at(desc, arguments, scale, blocks[b].first + k);
            double direction = ls_direction(desc->optimizer.kind, &at, &by);
            squares[b].weights += (double)at.weight * at.weight;
            squares[b].direction += direction * direction;
        }
    }
}

void ls_reference_trust(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_block *blocks = arguments[LS_TABLE];
    const ls_norms *squares = arguments[LS_SQUARES];
    ls_norms sum = {0};
    for (int64_t b = 0; applies(arguments) && b < desc->count; b++) {
        sum.weights += squares[b].weights;
        sum.direction += squares[b].direction;
        if (b + 1 < desc->count && blocks[b + 1].parameter == blocks[b].parameter) continue;
        ls_scale *scale = (ls_scale *)arguments[LS_SCALES] + blocks[b].parameter;
        scale->trust = ls_trust_of(&desc->optimizer, scale->weight_decay, sum);
        sum = (ls_norms){0};
    }
}

void ls_reference_update(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_optimizer *optimizer = &desc->optimizer;
    const ls_block *blocks = arguments[LS_TABLE];
    float *weights = arguments[LS_W], *moments = arguments[LS_MOMENTS];
    int kept = ls_moment_count(optimizer);
    for (int64_t b = 0; applies(arguments) && b < desc->count; b++) {
        const ls_scale *scale = (const ls_scale *)arguments[LS_SCALES] + blocks[b].parameter;
        if (scale->frozen) continue;
        ls_step_terms by = ls_step_terms_of(*optimizer, *scale, arguments[LS_CONTROL]);
        for (int64_t i = blocks[b].first; i < blocks[b].first + blocks[b].count; i++) {
            int64_t place = i - optimizer->shard.first;
            ls_weight_state at = state_at(desc, arguments, scale, i);
            weights[place] = ls_optimizer_step(optimizer->kind, &at, &by);
            if (kept > 0) moments[place] = at.first;
            if (kept > 1) moments[place + ls_length(optimizer->shard)] = at.second;
        }
    }
}

void ls_reference_average(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *weights = arguments[LS_W];
    float *averages = arguments[LS_AVERAGES];
    float share = ((const ls_control *)arguments[LS_CONTROL])->average_share;
    for (int64_t i = 0; applies(arguments) && i < desc->count; i++)
        averages[i] = ls_averaged(averages[i], weights[i], share);
}
