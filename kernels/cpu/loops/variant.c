/* variant.c: the table that one variant exports. */
#include "kernels/cpu/loops/variant.h"

static bool prefers_direct(const ls_kernel_desc *desc) {
    bool first_layer = desc->conv.groups == 1 && desc->conv.channels <= 4;
    bool linear = desc->x.h * desc->x.w == 1;
    return first_layer || (linear && !LS_NARROW);
}

const ls_loops LS_LOOPS = {
    .name = LS_ISA_NAME,
    .routines =
        {
            [LS_INPUT] = &input_routine,
            [LS_NORM_MEASURE] = &norm_measure_routine,
            [LS_NORM] = &norm_routine,
            [LS_NORM_GRAD] = &norm_grad_routine,
            [LS_NORM_POOL] = &norm_routine,
            [LS_NORM_POOL_GRAD] = &norm_grad_routine,
            [LS_GROUPNORM] = &groupnorm_routine,
            [LS_GROUPNORM_GRAD] = &groupnorm_grad_routine,
            [LS_ACTIVATION] = &activation_routine,
            [LS_ACTIVATION_GRAD] = &activation_grad_routine,
            [LS_MAXPOOL] = &maxpool_routine,
            [LS_MAXPOOL_GRAD] = &pool_grad_routine,
            [LS_AVGPOOL] = &avgpool_routine,
            [LS_AVGPOOL_GRAD] = &pool_grad_routine,
            [LS_DROPOUT] = &dropout_routine,
            [LS_TRANSPOSE] = &transpose_routine,
            [LS_ACCUMULATE] = &accumulate_routine,
            [LS_BLOCK_SQUARES] = &block_squares_routine,
            [LS_UPDATE] = &update_routine,
        },
    .depthwise = &depthwise_method,
    .winograd = &winograd_method,
    .direct = &direct_method,
    .prefers_direct = prefers_direct,
    .finish_conv = &finish_conv_routine,
    .bias_grad = &bias_grad_routine,
};
