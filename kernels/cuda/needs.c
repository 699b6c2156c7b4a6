#include "kernels/cuda/needs.h"

#include "base/text.h"
#include "kernels/cuda/lstm.h"
#include "kernels/cuda/tiling.h"

/* cuDNN and the kernels here count a tensor's elements in 32 bits. */
#define MOST_ELEMENTS INT32_MAX

static int64_t reordered_elements(const ls_kernel_desc *desc) {
    if (ls_has_role(desc, LS_U)) return ls_lstm_layout_of(desc).reordered_end;
    if (!desc->conv.groups) return 0;
    return ls_times(ls_times(desc->y.c, ls_taps(desc)), desc->x.c / desc->conv.groups);
}

int64_t ls_cuda_reordered_bytes(const ls_kernel_desc *desc) {
    ls_dtype dtype = ls_activation_dtype(desc->precision);
    bool same_order = ls_has_role(desc, LS_U) ||
                      (desc->x.c == desc->conv.channels && !ls_cuda_is_depthwise(desc));
    if (dtype == LS_F32 && same_order) return 0;
    return ls_round_up(reordered_elements(desc) * ls_dtype_bytes(dtype), LS_ALIGNMENT);
}

int64_t ls_cuda_staged_bytes(const ls_kernel_desc *desc) {
    bool staged =
        desc->kind == LS_CONV_GRAD_WEIGHTS && ls_runs_on_cudnn(desc) && !desc->gradient.narrow_dw;
    return staged ? ls_cuda_reordered_bytes(desc) : 0;
}

/* Room to split a product's sums, up to the 32 MiB that its manual asks for. */
int64_t ls_cuda_blas_workspace(const ls_kernel_desc *desc, int64_t room) {
    if (desc->kind != LS_LSTM && desc->kind != LS_LSTM_GRAD && desc->kind != LS_MATMUL) return 0;
    int64_t results = ls_argument_bytes(desc, desc->kind == LS_MATMUL ? LS_Y : LS_GATES);
    int64_t wanted = ls_min(32 * LS_MIB, 256 * LS_KIB + 8 * results);
    return ls_min(wanted, room) / LS_ALIGNMENT * LS_ALIGNMENT;
}

/* Tables for each chunk, and two for each group. */
static int64_t reduction_bytes(const ls_kernel_desc *desc, int64_t per_chunk) {
    ls_tiling tiling = ls_tiling_of(desc);
    size_t floats =
        ls_table_floats(&tiling, (size_t)tiling.groups * (size_t)(per_chunk * tiling.chunks + 2));
    return ls_round_up((int64_t)floats * LS_SIZEOF(float), LS_ALIGNMENT);
}

static int64_t largest_tensor(const ls_kernel_desc *desc) {
    int64_t most =
        ls_max(ls_max(ls_elements(desc->x), ls_elements(desc->y)), reordered_elements(desc));
    for (ls_role role = 0; ls_is_general(desc->kind) && role < LS_ROLES; role++)
        if (ls_has_role(desc, role))
            most = ls_max(most, ls_argument_bytes(desc, role) /
                                    ls_dtype_bytes(ls_general_dtype(desc, role)));
    return most;
}

int ls_cuda_own_needs(ls_kernel_needs *needs, const ls_kernel_desc *desc, int64_t workspace_limit,
                      ls_error *err) {
    const char *name = ls_kernel_table[desc->kind].name;
    *needs = (ls_kernel_needs){0};
    if (largest_tensor(desc) > MOST_ELEMENTS)
        return LS_ERROR(
            err, LOCKSTEP_NO_FIT,
            "the kernel %s gets a tensor of 2^31 values or more, too many on a GPU; lower "
            "micro_batch",
            name);
    if (ls_is_convolution(desc->kind)) /* where cuDNN is asked, its engine takes this one's place */
        needs->engine = ls_engine_of(desc->kind, ls_runs_on_cudnn(desc) ? "unknown" : "builtin");
    switch (desc->kind) {
    case LS_REORDER_FOR_LSTM:
    case LS_REORDER_FOR_LSTM_GRAD:
    case LS_REORDER_FOR_CONV:
    case LS_REORDER_FOR_CONV_GRAD: needs->reordered = ls_cuda_reordered_bytes(desc); break;
    case LS_CONV_GRAD_WEIGHTS:
        if (ls_cuda_is_depthwise(desc))
            needs->workspace = reduction_bytes(desc, ls_patches(&desc->window) * LS_PATCH_TABLES);
        else
            needs->workspace = ls_cuda_staged_bytes(desc) +
                               (ls_has_role(desc, LS_DB) ? reduction_bytes(desc, 1) : 0);
        break;
    case LS_NORM_MEASURE:
    case LS_NORM_GRAD:
    case LS_NORM_POOL_GRAD:
    case LS_GROUPNORM:
    case LS_GROUPNORM_GRAD: needs->workspace = reduction_bytes(desc, 1); break;
    case LS_LSTM:
    case LS_LSTM_GRAD:
        needs->workspace = ls_lstm_layout_of(desc).workspace_end *
                           ls_dtype_bytes(ls_activation_dtype(desc->precision));
        break;
    case LS_REDUCE: {
        int64_t pieces = ls_reduction_tiling_of(&desc->along).pieces;
        if (pieces > 1)
            needs->workspace =
                ls_round_up(4 * pieces * desc->along.outer * desc->along.inner, LS_ALIGNMENT);
        break;
    }
    default: break;
    }
    if (needs->workspace <= workspace_limit) return 0;
    return LS_ERROR(err, LOCKSTEP_NO_FIT, "%s needs a workspace of at least %s; raise workspace",
                    name, ls_bytes_text(needs->workspace).text);
}
