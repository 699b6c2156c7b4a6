/* tiled_weights.c: the gradient of a convolution's weights, in bf16 on AMX.
 *
 * The sum is over positions, and AMX wants its terms in pairs. A pair is the same position in two
 * samples, so that a tap is still only an offset into the strip, which is B. A is DY, transposed.
 */
#include "kernels/cpu/loops/strip.h"

/* The rows are cut into pieces, each but the first with a gradient of its own at the start of the
 * workspace. Parts share out the squares of outputs of all the pieces. */
typedef struct {
    const ls_call *call;
    strip_layout layout;
    int64_t weights, squares;
    int parts, pieces;
    int64_t dy_bytes; /* for a position */
} tiled_weights_plan;

static int64_t own_gradient_bytes(const tiled_weights_plan *plan) {
    return (plan->pieces - 1) * whole_lines(plan->weights) * LS_SIZEOF(float);
}

static tiled_weights_plan plan_tiled_weights(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    tiled_weights_plan plan = {call, forward_layout(desc),
                               .weights = ls_argument_bytes(desc, LS_W) / LS_SIZEOF(float),
                               .squares = ls_ceil_div(desc->y.c, SQUARE),
                               .dy_bytes = ls_round_up(desc->y.c, SIDE) * LS_SIZEOF(word)};
    /* A larger gradient lies farther from the processor, and takes more pixels to pay for. */
    int64_t fewest_pixels = ls_min(ls_max(plan.weights / 2, 2048), 16384);
    plan.pieces = ls_pieces(ls_min(pixels_of(desc->y) / fewest_pixels,
                                   1 + call->workspace_limit / 8 / whole_lines(plan.weights)));
    plan.parts =
        (int)ls_min(ls_parts(call->threads, ls_times(pixels_of(desc->y), plan.weights) / 128),
                    plan.pieces * plan.squares);
    plan.layout.paired = true;
    cut_strips(&plan.layout, call->workspace_limit - own_gradient_bytes(&plan), plan.dy_bytes,
               plan.pieces);
    return plan;
}

static float *piece_gradient(const tiled_weights_plan *plan, int64_t piece) {
    void *const *arguments = plan->call->arguments;
    return piece ? (float *)arguments[LS_WORKSPACE] + (piece - 1) * whole_lines(plan->weights)
                 : arguments[LS_DW];
}

/* Into tiles: [16 outputs][16 positions]. */
static void transpose_dy(const ls_call *call, const strip *part, int64_t positions,
                         ls_span outputs) {
    const ls_shape *y = &call->desc->y;
    const element *dy = call->arguments[LS_DY];
    int64_t sample = ls_sample_elements(*y), last_even = pixels_of(*y) - y->h * y->w;
    for (int64_t position = 0; position < positions; position += SIDE)
        for (int64_t output = outputs.first; output < outputs.end; output += SIDE) {
            uvec rows[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++) {
                int64_t pixel = part->pixels[position + i];
                const element *even = pixel < 0 ? NULL : dy + pixel * y->c + output;
                rows[i] = pair_up(even, even && pixel < last_even ? even + sample : NULL,
                                  lanes_below(y->c, output));
            }
            store_transposed(
                (word *)part->extra + (output - outputs.first) * positions + position * SIDE, rows);
        }
}

INLINE void add_row_vector(float *to, const float *from, bool add, int64_t i, int count) {
    store_floats(to + i,
                 load_floats(from + i, LANES) + (add ? load_floats(to + i, count) : (vec){0}),
                 count);
}

static void sum_strip(float *dw, bool add, const strip_layout *layout, const strip *part,
                      int64_t positions, ls_span outputs) {
    int64_t step = layout->step * LS_SIZEOF(word), patch = layout->down.taps * layout->run;
    tile_factor a = {.row = SIDE * sizeof(word),
                     .other = positions * SIDE * LS_SIZEOF(word),
                     .step = TILE_WORDS * sizeof(word)};
    tile_factor b = {.row = step, .other = SIDE * sizeof(word), .step = SIDE * step};
    _Alignas(64) square sums;
    for (int64_t output = outputs.first; output < outputs.end; output += SQUARE) {
        int64_t rows = ls_min(SQUARE, outputs.end - output);
        a.first = (word *)part->extra + (output - outputs.first) * positions;
        a.two = rows > SIDE;
        for (int64_t tap = 0; tap < layout->down.taps; tap++)
            for (int64_t first = 0; first < layout->run; first += SQUARE) {
                int64_t columns = ls_min(SQUARE, layout->run - first);
                float *to = dw + output * patch + tap * layout->run + first;
                for (int64_t row = 0; row < rows; row++) {
                    __builtin_prefetch(to + row * patch, 1, 2);
                    __builtin_prefetch(to + row * patch + columns - 1, 1, 2);
                }
                b.first = (const word *)window_row(part, layout, tap) + first;
                b.two = columns > SIDE;
                begin_square();
                add_to_square(&a, &b, positions / SIDE);
                end_square(sums, &a, &b);
                for (int64_t row = 0; row < rows; row++)
                    EACH_VECTOR(columns, add_row_vector, to + row * patch, sums[row], add);
            }
    }
}

static void sum_piece(const tiled_weights_plan *plan, int64_t piece, ls_span outputs, void *space) {
    const strip_layout *layout = &plan->layout;
    ls_span all = ls_share(layout->all_rows, piece, plan->pieces);
    /* Even with no rows, the first turn writes zeros. */
    for (int64_t first = all.first; first < all.end || first == all.first; first += layout->rows) {
        ls_span rows = {first, ls_min(first + layout->rows, all.end)};
        int64_t positions = ls_round_up((rows.end - first) * layout->across.pitch, SIDE);
        strip filled = fill_strip(space, layout, plan->call->arguments[LS_X], rows);
        transpose_dy(plan->call, &filled, positions, outputs);
        sum_strip(piece_gradient(plan, piece), first > all.first, layout, &filled, positions,
                  outputs);
    }
}

static void tiled_weights_task(const void *context, int part, int parts) {
    const tiled_weights_plan *plan = context;
    const ls_call *call = plan->call;
    char *space = (char *)call->arguments[LS_WORKSPACE] + own_gradient_bytes(plan) +
                  part * strip_bytes(&plan->layout, plan->dy_bytes);
    ls_span mine = ls_share(plan->pieces * plan->squares, part, parts);
    open_tiles();
    for (int64_t item = mine.first, count; item < mine.end; item += count) {
        int64_t first = item % plan->squares;
        count = ls_min(plan->squares - first, mine.end - item);
        ls_span outputs = {first * SQUARE, ls_min((first + count) * SQUARE, call->desc->y.c)};
        sum_piece(plan, item / plan->squares, outputs, space);
    }
    close_tiles();
}

void run_tiled_grad_weights(const ls_call *call) {
    tiled_weights_plan plan = plan_tiled_weights(call);
    ls_parallel(plan.parts, tiled_weights_task, &plan);
    for (int piece = 1; piece < plan.pieces; piece++)
        EACH_VECTOR(plan.weights, add_vector, piece_gradient(&plan, 0),
                    piece_gradient(&plan, piece));
    bias_grad_routine.run(call);
}

int64_t tiled_grad_weights_workspace(const ls_call *call) {
    tiled_weights_plan plan = plan_tiled_weights(call);
    return ls_max(own_gradient_bytes(&plan) + strip_bytes(&plan.layout, plan.dy_bytes) * plan.parts,
                  bias_grad_routine.workspace(call));
}
