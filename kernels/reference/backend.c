/* backend.c: the reference loops as a back end. */
#include "kernels/backend.h"

#include <stdlib.h>

#include "kernels/reference/reference.h"

ls_loop *const ls_reference_loops[LS_KERNEL_KINDS] = {
    [LS_INPUT] = ls_reference_input,
    [LS_FOLD] = ls_reference_fold,
    [LS_CONV] = ls_reference_conv,
    [LS_CONV_GRAD] = ls_reference_conv_grad,
    [LS_CONV_GRAD_WEIGHTS] = ls_reference_conv_grad_weights,
    [LS_NORM_MEASURE] = ls_reference_norm_measure,
    [LS_NORM_RECALL] = ls_reference_norm_recall,
    [LS_NORM] = ls_reference_norm,
    [LS_NORM_GRAD] = ls_reference_norm_grad,
    [LS_NORM_POOL] = ls_reference_norm_pool,
    [LS_NORM_POOL_GRAD] = ls_reference_norm_grad,
    [LS_GROUPNORM] = ls_reference_groupnorm,
    [LS_GROUPNORM_GRAD] = ls_reference_groupnorm_grad,
    [LS_ACTIVATION] = ls_reference_activation,
    [LS_ACTIVATION_GRAD] = ls_reference_activation_grad,
    [LS_MAXPOOL] = ls_reference_maxpool,
    [LS_MAXPOOL_GRAD] = ls_reference_maxpool_grad,
    [LS_AVGPOOL] = ls_reference_avgpool,
    [LS_AVGPOOL_GRAD] = ls_reference_avgpool_grad,
    [LS_DROPOUT] = ls_reference_dropout,
    [LS_TRANSPOSE] = ls_reference_transpose,
    [LS_MIX] = ls_reference_mix,
    [LS_FIND_LENGTHS] = ls_reference_find_lengths,
    [LS_EMBEDDING] = ls_reference_embedding,
    [LS_EMBEDDING_GRAD] = ls_reference_embedding_grad,
    [LS_LSTM] = ls_reference_lstm,
    [LS_LSTM_GRAD] = ls_reference_lstm_grad,
    [LS_SEQUENCE_POOL] = ls_reference_sequence_pool,
    [LS_SEQUENCE_POOL_GRAD] = ls_reference_sequence_pool_grad,
    [LS_ELEMENTWISE] = ls_reference_elementwise,
    [LS_COPY] = ls_reference_elementwise,
    [LS_REDUCE] = ls_reference_reduce,
    [LS_GATHER] = ls_reference_gather,
    [LS_MATMUL] = ls_reference_matmul,
    [LS_SOFTMAX] = ls_reference_softmax,
    [LS_SOFTMAX_GRAD] = ls_reference_softmax_grad,
    [LS_STANDARDIZE] = ls_reference_standardize,
    [LS_STANDARDIZE_GRAD] = ls_reference_standardize_grad,
    [LS_LOSS] = ls_reference_loss,
    [LS_PIXEL_LOSS] = ls_reference_pixel_loss,
    [LS_ACCUMULATE] = ls_reference_accumulate,
    [LS_CLEAR] = ls_reference_clear,
    [LS_FIND_PLACES] = ls_reference_find_places,
    [LS_ALIGN_TALLIES] = ls_reference_align_tallies,
    [LS_CHECK_STEP] = ls_reference_check_step,
    [LS_BLOCK_SQUARES] = ls_reference_block_squares,
    [LS_CLIP] = ls_reference_clip,
    [LS_BLOCK_NORMS] = ls_reference_block_norms,
    [LS_TRUST] = ls_reference_trust,
    [LS_UPDATE] = ls_reference_update,
    [LS_AVERAGE] = ls_reference_average,
    [LS_NORM_COMMIT] = ls_reference_norm_commit,
    [LS_SCRAMBLE] = ls_reference_scramble,
    [LS_DIGEST] = ls_reference_digest,
};

struct ls_kernel {
    ls_kernel_desc desc;
};

static int open_device(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                       ls_error *err) {
    (void)request, (void)err;
    *device = NULL;
    *facts = (ls_device_facts){.name = "cpu", .channel_multiple = 1};
    return 0;
}

static void close_device(ls_device *device) {
    (void)device;
}

static int prepare(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    (void)device, (void)workspace_limit;
    *needs = (ls_kernel_needs){0};
    if (ls_is_convolution(desc->kind)) needs->engine = ls_engine_of(desc->kind, "reference");
    if (!(*kernel = malloc(sizeof **kernel))) return LS_FAIL(err, "no memory left for a kernel");
    (*kernel)->desc = *desc;
    return 0;
}

static int run(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err) {
    (void)device, (void)err;
    ls_reference_loops[kernel->desc.kind](&kernel->desc, arguments);
    return 0;
}

static void release(ls_kernel *kernel) {
    free(kernel);
}

const ls_backend ls_reference_backend = {
    .name = "reference",
    .open = open_device,
    .close = close_device,
    .prepare = prepare,
    .run = run,
    .release = release,
    .cost = ls_host_cost,
};
