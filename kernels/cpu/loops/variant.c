/* variant.c: the table that one variant exports. */
#include "kernels/cpu/loops/window.h"

/* oneDNN's products lead where it has AMX, or emulates bf16. */
#if LS_NARROW && (defined(WITH_AMX) || !defined(__AVX512BF16__))
enum { OURS_LEAD = false };
#else
enum { OURS_LEAD = true };
#endif

static bool prefers_own_matmul(const ls_call *call) {
    return OURS_LEAD && suits_own_matmul(call);
}

/* oneDNN is strong on grouped layers, and weak on first ones. */
static bool prefers_direct(const ls_kernel_desc *desc) {
    if (desc->conv.groups > 1) return false;
    return OURS_LEAD || (desc->conv.channels * ls_taps(desc) <= 32 && ls_taps(desc) > 1);
}

/* For kernels that take so little of a step that the reference's loop will do. */
static const ls_routine plain_loop = {0};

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
            [LS_MIX] = &mix_routine,
            [LS_EMBEDDING] = &embedding_routine,
            [LS_EMBEDDING_GRAD] = &embedding_grad_routine,
            [LS_REORDER_FOR_LSTM] = &reorder_for_lstm_routine,
            [LS_REORDER_FOR_LSTM_GRAD] = &reorder_for_lstm_grad_routine,
            [LS_LSTM] = &lstm_routine,
            [LS_LSTM_GRAD] = &lstm_grad_routine,
            [LS_SEQUENCE_POOL] = &sequence_pool_routine,
            [LS_SEQUENCE_POOL_GRAD] = &sequence_pool_grad_routine,
            [LS_ELEMENTWISE] = &elementwise_routine,
            [LS_COPY] = &elementwise_routine,
            [LS_REDUCE] = &reduce_routine,
            [LS_GATHER] = &gather_routine,
            [LS_MATMUL] = &matmul_routine,
            [LS_SOFTMAX] = &rows_routine,
            [LS_SOFTMAX_GRAD] = &rows_routine,
            [LS_STANDARDIZE] = &rows_routine,
            [LS_STANDARDIZE_GRAD] = &rows_routine,
            [LS_PIXEL_LOSS] = &pixel_loss_routine,
            [LS_ACCUMULATE] = &accumulate_routine,
            [LS_BLOCK_SQUARES] = &block_squares_routine,
            [LS_BLOCK_NORMS] = &block_norms_routine,
            [LS_UPDATE] = &update_routine,
            [LS_AVERAGE] = &average_routine,
            [LS_FOLD] = &plain_loop,
            [LS_NORM_RECALL] = &plain_loop,
            [LS_FIND_LENGTHS] = &plain_loop,
            [LS_LOSS] = &plain_loop,
            [LS_CLEAR] = &plain_loop,
            [LS_FIND_PLACES] = &plain_loop,
            [LS_ALIGN_TALLIES] = &plain_loop,
            [LS_CHECK_STEP] = &plain_loop,
            [LS_CLIP] = &plain_loop,
            [LS_TRUST] = &plain_loop,
            [LS_NORM_COMMIT] = &plain_loop,
            [LS_SCRAMBLE] = &plain_loop,
            [LS_DIGEST] = &plain_loop,
        },
    .depthwise = &depthwise_method,
#ifdef WITH_AMX
    .tiled = &tiled_method,
    .multiply_at_peak = multiply_tiles_at_peak,
#else
    .winograd = &winograd_method,
    .multiply_at_peak = multiply_at_peak,
#endif
    .direct = &direct_method,
    .prefers_direct = prefers_direct,
    .prefers_own_matmul = prefers_own_matmul,
    .finish_conv = &finish_conv_routine,
    .bias_grad = &bias_grad_routine,
    .reordered_lstm_bytes = reordered_lstm_bytes,
    .pass_over = pass_over,
};
