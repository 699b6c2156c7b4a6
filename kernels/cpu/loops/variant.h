/* variant.h: what the files of one variant offer each other. */
#ifndef LS_KERNELS_CPU_LOOPS_VARIANT_H
#define LS_KERNELS_CPU_LOOPS_VARIANT_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"
#include "kernels/cpu/parallel.h"

#define ROUTINE(name) extern const ls_routine name##_routine PER_VARIANT(name)
ROUTINE(input);
ROUTINE(dropout);
ROUTINE(mix);
ROUTINE(transpose);
ROUTINE(activation);
ROUTINE(activation_grad);
ROUTINE(finish_conv);
ROUTINE(bias_grad);
ROUTINE(norm_measure);
ROUTINE(norm);
ROUTINE(norm_grad);
ROUTINE(groupnorm);
ROUTINE(groupnorm_grad);
ROUTINE(maxpool);
ROUTINE(avgpool);
ROUTINE(pool_grad);
ROUTINE(embedding);
ROUTINE(embedding_grad);
ROUTINE(reorder_for_lstm);
ROUTINE(reorder_for_lstm_grad);
ROUTINE(lstm);
ROUTINE(lstm_grad);
ROUTINE(sequence_pool);
ROUTINE(sequence_pool_grad);
ROUTINE(elementwise);
ROUTINE(reduce);
ROUTINE(gather);
ROUTINE(rows);
ROUTINE(matmul);
ROUTINE(pixel_loss);
ROUTINE(accumulate);
ROUTINE(block_squares);
ROUTINE(block_norms);
ROUTINE(update);
ROUTINE(average);

extern const ls_conv_method depthwise_method PER_VARIANT(depthwise);
extern const ls_conv_method winograd_method PER_VARIANT(winograd);
extern const ls_conv_method tiled_method PER_VARIANT(tiled);
extern const ls_conv_method direct_method PER_VARIANT(direct);

int64_t reordered_lstm_bytes(const ls_kernel_desc *desc) PER_VARIANT(reordered_lstm_bytes);

bool suits_own_matmul(const ls_call *call) PER_VARIANT(suits_own_matmul);
double multiply_at_peak(int64_t rounds) PER_VARIANT(multiply_at_peak);
double multiply_tiles_at_peak(int64_t rounds) PER_VARIANT(multiply_tiles_at_peak);
void pass_over(void *memory, int64_t bytes) PER_VARIANT(pass_over);

#define ELEMENT_DTYPE (LS_NARROW ? LS_BF16 : LS_F32)

enum { LINE_FLOATS = 16 }; /* in a line of the cache */

static inline int64_t pixels_of(ls_shape shape) {
    return shape.n * shape.h * shape.w;
}

/* Floats rounded up so that the next array starts a line, and threads share none. */
static inline int64_t whole_lines(int64_t floats) {
    return ls_round_up(floats, LINE_FLOATS);
}

static inline int parts_for_pieces(const ls_call *call, int64_t pieces) {
    return (int)ls_min(call->threads, pieces);
}

typedef struct {
    ls_span pieces, outputs;
} piece_share;

/* Parts share out the pieces of a sum, and where those are too few, its outputs too. */
static inline piece_share share_pieces(int pieces, int64_t outputs, int part, int parts) {
    int teams = pieces >= 2 * parts ? parts : 1;
    while (teams < pieces && parts % (2 * teams) == 0)
        teams *= 2;
    return (piece_share){ls_share(pieces, part % teams, teams),
                         ls_share(outputs, part / teams, parts / teams)};
}

static inline element *elements_from(void *array, int64_t first) {
    return (element *)array + first;
}

#endif
