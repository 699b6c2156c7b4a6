#include "kernels/cuda/lstm.h"

static ls_matrix matrix(ls_role role, ls_dtype dtype, int64_t first, int64_t pitch) {
    return (ls_matrix){role, dtype, first, .pitch = pitch};
}

static ls_matrix turned_over(ls_matrix factor) {
    factor.turned_over = true;
    return factor;
}

/* Each sample's row for one step, from the first step on or from the last step back. */
static ls_matrix step_by_step(ls_matrix rows, int64_t steps, bool backwards) {
    if (backwards) rows.first += (steps - 1) * rows.pitch;
    rows.step = backwards ? -rows.pitch : rows.pitch;
    rows.pitch *= steps;
    return rows;
}

ls_product ls_lstm_product(const ls_kernel_desc *desc, ls_lstm_product_kind which) {
    ls_dtype type = ls_activation_dtype(desc->precision);
    ls_lstm_layout at = ls_lstm_layout_of(desc);
    int64_t samples = desc->x.n, steps = desc->x.w, rows = samples * steps;
    int64_t inputs = desc->x.c, units = desc->y.c, gates = LS_GATES_PER_UNIT * units;
    bool reordered = type != LS_F32;
    ls_matrix w = matrix(reordered ? LS_REORDERED : LS_W, type, 0, inputs);
    ls_matrix u =
        matrix(reordered ? LS_REORDERED : LS_U, type, reordered ? at.reordered_u : 0, units);
    ls_matrix notes = matrix(LS_GATES, LS_F32, 0, LS_NOTES_PER_UNIT * units);
    ls_matrix dgates = matrix(LS_WORKSPACE, type, at.dgates, gates);
    // clang-format off
    const ls_product products[] = {
        [LS_GATES_FROM_INPUTS] = {rows, gates, inputs,
            matrix(LS_X, type, 0, inputs), turned_over(w), notes, false, 1},
        [LS_GATES_FROM_HIDDEN] = {samples, gates, units,
            matrix(LS_WORKSPACE, type, 0, units), turned_over(u),
            step_by_step(notes, steps, false), true, 1},
        [LS_HIDDEN_GRAD] = {samples, units, gates,
            step_by_step(dgates, steps, true), u, matrix(LS_WORKSPACE, LS_F32, 0, units), false, 1},
        [LS_INPUTS_GRAD] = {rows, inputs, gates,
            dgates, w, matrix(LS_DX, type, 0, inputs), false, 1},
        [LS_INPUT_WEIGHTS_GRAD] = {gates, inputs, rows,
            turned_over(dgates), matrix(LS_WORKSPACE, type, at.inputs, inputs),
            matrix(LS_DW, LS_F32, 0, inputs), desc->sequence.adds, 1},
        [LS_HIDDEN_WEIGHTS_GRAD] = {gates, units, rows,
            turned_over(dgates), matrix(LS_WORKSPACE, type, at.earlier, units),
            matrix(LS_DU, LS_F32, 0, units), desc->sequence.adds, 1},
    };
    // clang-format on
    return products[which];
}
