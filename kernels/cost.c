#include "kernels/cost.h"

#include "kernels/sequence.h"

#define R(role) LS_ROLE_BIT(LS_##role)

static double multiply_adds(const ls_kernel_desc *desc) {
    if (ls_is_convolution(desc->kind)) {
        int64_t depth = ls_taps(desc) * (desc->x.c / desc->conv.groups);
        return (double)ls_elements(desc->y) * (double)depth;
    }
    const ls_matmul *matmul = &desc->matmul;
    if (desc->kind == LS_MATMUL)
        return (double)matmul->batches * (double)matmul->rows * (double)matmul->columns *
               (double)matmul->depth;
    if (desc->kind != LS_LSTM && desc->kind != LS_LSTM_GRAD) return 0;
    int64_t inputs = desc->x.c, units = desc->y.c, depth = inputs + units;
    if (desc->kind == LS_LSTM_GRAD)
        depth = units + ls_has_role(desc, LS_DX) * inputs + ls_has_role(desc, LS_DW) * depth;
    return LS_GATES_PER_UNIT * (double)ls_elements(desc->y) * (double)depth;
}

/* Of an argument, the part that the kernel touches. */
static int64_t bytes_touched(const ls_kernel_desc *desc, ls_role role) {
    if (ls_is_general(desc->kind)) return ls_general_bytes(desc, role, true);
    int64_t whole = ls_argument_bytes(desc, role);
    ls_span shard = desc->optimizer.shard;
    switch (desc->kind) {
    case LS_EMBEDDING:
    case LS_EMBEDDING_GRAD:
        if (role == LS_X) return 4 * desc->x.n * desc->x.w;
        return role == LS_W || ls_updates_role(desc, role) ? 4 * ls_elements(desc->y) : whole;
    case LS_UPDATE:
    case LS_BLOCK_NORMS:
    case LS_BLOCK_SQUARES: {
        int64_t flat = 4 * ls_min(desc->count * LS_BLOCK_ELEMENTS, shard.end - shard.first);
        if (role == LS_MOMENTS) return flat * ls_moment_count(&desc->optimizer);
        return role == LS_W || role == LS_SUMS ? flat : whole;
    }
    default: return whole;
    }
}

/* The inputs of which a sum is needed before any output can be written. */
static uint64_t read_twice(const ls_kernel_desc *desc) {
    if (desc->kind == LS_GROUPNORM) return R(X);
    bool norm_grad = desc->kind == LS_NORM_GRAD || desc->kind == LS_NORM_POOL_GRAD ||
                     desc->kind == LS_GROUPNORM_GRAD;
    bool two_passes = norm_grad && ls_norm_grad_sums(desc) && ls_norm_grad_spreads(desc);
    return two_passes ? R(X) | R(DY) | R(MASK) | R(INDEX) : 0;
}

ls_cost ls_least_cost(const ls_kernel_desc *desc, int64_t reordered_bytes) {
    ls_cost cost = {.operations = 2 * multiply_adds(desc), .launches = 1};
    for (ls_role role = 0; role < LS_ROLES; role++) {
        if (!ls_has_role(desc, role)) continue;
        int passes = ls_updates_role(desc, role) || read_twice(desc) & LS_ROLE_BIT(role) ? 2 : 1;
        int64_t bytes = role == LS_REORDERED ? reordered_bytes : bytes_touched(desc, role);
        cost.traffic += passes * (double)bytes;
    }
    return cost;
}

ls_peaks ls_least_seconds(ls_cost cost, ls_peaks peaks) {
    if (peaks.traffic <= 0) return (ls_peaks){0};
    return (ls_peaks){cost.operations / peaks.operations, cost.traffic / peaks.traffic};
}

ls_cost ls_host_cost(const ls_kernel_desc *desc) {
    int64_t weights = ls_argument_bytes(desc, LS_W) + ls_argument_bytes(desc, LS_U);
    /* An LSTM is given its weights in both forms, and reads one. */
    return ls_least_cost(desc, desc->kind == LS_LSTM || desc->kind == LS_LSTM_GRAD ? 0 : weights);
}
