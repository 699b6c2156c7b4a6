/* step.c: the way from a micro-batch's gradients to new weights. */
#include "kernels/fixed_point.h"
#include "kernels/optimizer.h"
#include "kernels/reference/reference.h"

void ls_reference_accumulate(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    uint32_t *sums = arguments[LS_SUMS], *largest = arguments[LS_BOUNDS];
    float quanta_per_unit = ls_quanta_per_unit(arguments[LS_SCALES], arguments[LS_CONTROL]);
    for (int64_t i = 0; i < desc->count; i++) {
        float gradient = ls_load(arguments[LS_DW], i, ls_dw_dtype(desc));
        sums[i] += (uint32_t)ls_to_quanta(gradient, quanta_per_unit);
        *largest = (uint32_t)ls_max(*largest, ls_magnitude_bits(gradient));
    }
}

void ls_reference_clear(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    memset(arguments[LS_SUMS], 0, (size_t)desc->count);
}

void ls_reference_judge(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const uint32_t *largest = arguments[LS_BOUNDS];
    const ls_scale *scales = arguments[LS_SCALES];
    const ls_totals *totals = arguments[LS_TALLY];
    const ls_control *control = arguments[LS_CONTROL];
    bool sound = !totals->failures && ls_magnitude_is_finite(largest[desc->count]);
    for (int64_t i = 0; sound && i < desc->count; i++)
        sound = ls_magnitude_is_finite(largest[i]) &&
                ls_quantum_serves(scales[i].quantum, ls_bound(largest[i], control), control);
    double weight = ls_wide_value(totals->weight);
    *(ls_verdict *)arguments[LS_VERDICT] = (ls_verdict){
        .apply = sound, .factor = weight > 0 ? (float)((double)control->samples / weight) : 0};
}

void ls_reference_block_squares(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_block *blocks = arguments[LS_TABLE];
    const ls_scale *scales = arguments[LS_SCALES];
    const int32_t *sums = arguments[LS_SUMS];
    double *squares = arguments[LS_SQUARES];
    for (int64_t b = 0; b < desc->count; b++) {
        double sum = 0, quantum = scales[blocks[b].parameter].quantum;
        for (int64_t i = blocks[b].first; i < blocks[b].first + blocks[b].count; i++)
            sum += (double)sums[i] * sums[i];
        squares[b] = sum * quantum * quantum;
    }
}

void ls_reference_clip(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const double *squares = arguments[LS_SQUARES];
    ls_verdict *verdict = arguments[LS_VERDICT];
    double sum = 0;
    for (int64_t b = 0; b < desc->count; b++)
        sum += squares[b];
    verdict->factor *= (float)fmin(1, desc->clip_norm / (sqrt(sum) * verdict->factor + 1e-6));
}

void ls_reference_update(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_optimizer *optimizer = &desc->optimizer;
    const ls_block *blocks = arguments[LS_TABLE];
    const ls_verdict *verdict = arguments[LS_VERDICT];
    const int32_t *sums = arguments[LS_SUMS];
    float *weights = arguments[LS_W], *moments = arguments[LS_MOMENTS];
    float rate = ((const ls_control *)arguments[LS_CONTROL])->learning_rate;
    int64_t held = optimizer->shard.end - optimizer->shard.first;
    for (int64_t b = 0; verdict->apply && b < desc->count; b++) {
        const ls_scale *scale = (const ls_scale *)arguments[LS_SCALES] + blocks[b].parameter;
        if (scale->frozen) continue;
        for (int64_t i = blocks[b].first; i < blocks[b].first + blocks[b].count; i++) {
            float gradient = (float)sums[i] * (scale->quantum * verdict->factor), none = 0;
            float *first = moments ? &moments[i - optimizer->shard.first] : &none;
            weights[i] = optimizer->kind == LS_SGD
                             ? ls_sgd_step(weights[i], gradient, first, optimizer, rate)
                             : ls_adam_step(weights[i], gradient, first, first + held, optimizer,
                                            scale, rate);
        }
    }
}
