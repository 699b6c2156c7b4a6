/* cost.c: what the CUDA back end's kernels do beyond the least that their arithmetic allows. */
#include "kernels/cuda/lstm.h"
#include "kernels/cuda/needs.h"
#include "kernels/cuda/tiling.h"

static void add(ls_cost *cost, int64_t launches, int64_t bytes) {
    cost->launches += launches;
    cost->traffic += (double)bytes;
}

static void add_product(ls_cost *cost, const ls_kernel_desc *desc, ls_lstm_product_kind which,
                        int64_t times) {
    ls_product of = ls_lstm_product(desc, which);
    int64_t factors = (of.rows + of.columns) * of.depth * ls_dtype_bytes(of.a.dtype);
    int64_t result = (1 + of.adds) * of.rows * of.columns * ls_dtype_bytes(of.c.dtype);
    add(cost, times, times * (factors + result));
}

/* Every step reads the recurrent weights again. The numbers are of values for each cell. */
static ls_cost lstm_cost(const ls_kernel_desc *desc) {
    ls_cost cost = {.operations = ls_least_cost(desc, 0).operations};
    int64_t steps = desc->x.w, cells = desc->x.n * desc->y.c;
    int64_t floats = 4 * cells,
            values = cells * ls_dtype_bytes(ls_activation_dtype(desc->precision));
    if (desc->kind == LS_LSTM) {
        add(&cost, 1, floats + values);
        add_product(&cost, desc, LS_GATES_FROM_INPUTS, 1);
        add_product(&cost, desc, LS_GATES_FROM_HIDDEN, steps);
        add(&cost, steps, steps * (10 * floats + 2 * values));
        return cost;
    }
    add(&cost, steps, steps * (18 * floats + 6 * values));
    add_product(&cost, desc, LS_HIDDEN_GRAD, steps);
    if (ls_has_role(desc, LS_DSTATE)) add(&cost, 1, 4 * floats);
    if (ls_has_role(desc, LS_DX)) add_product(&cost, desc, LS_INPUTS_GRAD, 1);
    if (!ls_has_role(desc, LS_DW)) return cost;
    add(&cost, 2, 2 * ls_argument_bytes(desc, LS_X) + 4 * floats);
    add_product(&cost, desc, LS_INPUT_WEIGHTS_GRAD, 1);
    add_product(&cost, desc, LS_HIDDEN_WEIGHTS_GRAD, 1);
    return cost;
}

static void add_convolution(ls_cost *cost, const ls_kernel_desc *desc) {
    int64_t x = ls_argument_bytes(desc, LS_X), y = ls_argument_bytes(desc, LS_Y);
    if (ls_cuda_is_depthwise(desc)) {
        if (desc->kind == LS_CONV_GRAD_WEIGHTS)
            add(cost, 1, (ls_patches(&desc->window) - 1) * (x + y));
        return;
    }
    if (desc->kind == LS_CONV && ls_has_finish(desc)) add(cost, 1, 2 * y);
    if (ls_cuda_staged_bytes(desc)) add(cost, 1, 0);
    if (ls_has_role(desc, LS_DB)) add(cost, 2, y);
}

ls_cost ls_cuda_cost(const ls_kernel_desc *desc) {
    if (desc->kind == LS_LSTM || desc->kind == LS_LSTM_GRAD) return lstm_cost(desc);
    int64_t reordered = ls_cuda_reordered_bytes(desc);
    ls_cost cost = ls_least_cost(desc, reordered ? reordered : ls_argument_bytes(desc, LS_W));
    ls_kernel_needs needs;
    ls_error unfit; /* such a kernel is in no plan */
    if (!ls_cuda_own_needs(&needs, desc, INT64_MAX, &unfit)) add(&cost, 0, 2 * needs.workspace);
    switch (desc->kind) {
    case LS_CONV:
    case LS_CONV_GRAD_WEIGHTS: add_convolution(&cost, desc); break;
    case LS_NORM_MEASURE: add(&cost, 1, 0); break;
    case LS_REDUCE: add(&cost, ls_reduction_tiling_of(&desc->along).pieces > 1, 0); break;
    case LS_GROUPNORM: add(&cost, 3, 0); break;
    case LS_GROUPNORM_GRAD: add(&cost, 2 + ls_has_role(desc, LS_DX), 0); break;
    case LS_NORM_GRAD:
    case LS_NORM_POOL_GRAD: add(&cost, ls_norm_grad_sums(desc) ? 2 : 0, 0); break;
    case LS_PIXEL_LOSS:
        if (ls_has_term(desc->loss.sum, LS_DICE))
            add(&cost, 3, ls_argument_bytes(desc, LS_X) + ls_argument_bytes(desc, LS_TARGETS));
        break;
    case LS_EMBEDDING_GRAD:
        if (!desc->sequence.adds) add(&cost, 1, 8 * ls_elements(desc->y));
        break;
    default: break;
    }
    return cost;
}
