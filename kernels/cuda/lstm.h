/* lstm.h: where an LSTM's matrices lie, and its products of them. It needs no CUDA toolkit.
 *
 * A row is one step of one sample, as in X. GATES is fp32 [row][note][unit]. In 16 bits, REORDERED
 * holds W and then U.
 */
#ifndef LS_KERNELS_CUDA_LSTM_H
#define LS_KERNELS_CUDA_LSTM_H

#include "kernels/backend.h"
#include "kernels/cuda/product.h"
#include "kernels/sequence.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Forwards, the workspace holds the hidden values, as [sample][unit] in the activations' type.
 * Backwards, it starts with these fp32 planes of [sample][unit]. */
enum {
    LS_DHIDDEN_PLANE,
    LS_DCELL_PLANE,
    LS_DBIAS_PLANES,
    LS_PLANES = LS_DBIAS_PLANES + LS_GATES_PER_UNIT
};

/* In elements of the activations' type. */
typedef struct {
    int64_t reordered_u, reordered_end;
    /* After the planes come rows that are zero at padding: the gates' gradients, the hidden values
     * before the row's step, and a copy of X. */
    int64_t dgates, earlier, inputs, workspace_end;
} ls_lstm_layout;

/* Every part starts at a multiple of LS_ALIGNMENT bytes. */
LS_INLINE int64_t ls_lstm_room(int64_t elements) {
    return (elements + LS_ALIGNMENT - 1) / LS_ALIGNMENT * LS_ALIGNMENT;
}

LS_INLINE ls_lstm_layout ls_lstm_layout_of(const ls_kernel_desc *desc) {
    int64_t units = desc->y.c, gates = LS_GATES_PER_UNIT * units, rows = desc->x.n * desc->x.w;
    int64_t per_float = ls_activation_dtype(desc->precision) == LS_F32 ? 1 : 2;
    ls_lstm_layout at;
    at.reordered_u = ls_lstm_room(gates * desc->x.c);
    at.reordered_end = at.reordered_u + ls_lstm_room(gates * units);
    at.dgates = ls_lstm_room(LS_PLANES * desc->x.n * units * per_float);
    at.earlier = at.dgates + ls_lstm_room(rows * gates);
    at.inputs = at.earlier + ls_lstm_room(rows * units);
    at.workspace_end = desc->kind == LS_LSTM ? ls_lstm_room(desc->x.n * units)
                                             : at.inputs + ls_lstm_room(rows * desc->x.c);
    return at;
}

typedef enum {
    LS_GATES_FROM_INPUTS,
    LS_GATES_FROM_HIDDEN, /* these two are for one step, and are repeated */
    LS_HIDDEN_GRAD,
    LS_INPUTS_GRAD,
    LS_INPUT_WEIGHTS_GRAD,
    LS_HIDDEN_WEIGHTS_GRAD,
} ls_lstm_product_kind;

ls_product ls_lstm_product(const ls_kernel_desc *desc, ls_lstm_product_kind which);

#ifdef __cplusplus
}
#endif

#endif
