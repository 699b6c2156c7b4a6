/* matmul.c: many small matrix products, as in attention. Each is packed whole, in the cache. */
#include "kernels/cpu/loops/patches.h"

#define LARGEST_BYTES (384 * LS_KIB) /* of what is packed */

typedef struct {
    const ls_call *call;
    patch_layout rows; /* of X, as samples of one pixel, unless it is turned */
    patch_part whole;
    int64_t depth; /* in words */
    int64_t a_step, b_step, part_floats;
} matmul_plan;

static matmul_plan plan_matmul(const ls_call *call) {
    const ls_matmul *of = &call->desc->matmul;
    patch_axis one = {1, 1, 1, 1, 1, .spacing = 1, .size = 1};
    matmul_plan plan = {call,
                        {{one, one, one}, of->rows, of->depth, .pitch = of->depth},
                        {{0, 1}, {0, of->depth}},
                        words_for(of->depth),
                        .a_step = packed_pitch(of->rows),
                        .b_step = ls_round_up(of->columns, LANES)};
    find_runs(&plan.rows, true);
    plan.part_floats =
        whole_lines(ls_times(plan.depth, plan.b_step)) +
        (of->turns_x ? ls_times(plan.depth, plan.a_step) : reader_floats(&plan.rows, plan.whole));
    return plan;
}

static void multiply_as_it_lies(const matmul_plan *plan, const element *x, const element *x2,
                                element *y, ls_span rows, word *space) {
    const ls_matmul *of = &plan->call->desc->matmul;
    panel_rows to = {space, of->columns, plan->depth, 0};
    if (of->turns_x2) pack_turned(to, (source_matrix){x2, of->depth, false}, of->depth);
    for (int64_t k = 0; !of->turns_x2 && k < of->depth; k += WORD_VALUES, to.first++)
        pack_row(to, x2 + k * of->columns, k + 1 < of->depth ? x2 + (k + 1) * of->columns : NULL,
                 false);

    patch_reader reader;
    open_reader(&reader, &plan->rows, x, plan->whole,
                space + whole_lines(plan->depth * plan->b_step));
    seek_pixel(&reader, rows.first);
    int height = tile_rows_for(of->columns);
    run_product tile = {.columns = of->columns,
                        .run_count = 1,
                        .depth = plan->depth,
                        .runs = reader.runs,
                        .b = space,
                        .a_ahead = 2 * LS_SIZEOF(element) * height * of->depth,
                        .c_ahead = 2 * LS_SIZEOF(element) * height * of->columns};
    for (int64_t row = rows.first; row < rows.end; row += height) {
        tile.rows = (int)ls_min(height, rows.end - row);
        read_patches(&reader, tile.rows, height);
        for (int r = 0; r < height; r++)
            tile.c[r] = y + reader.outputs[r] * of->columns;
        multiply_runs(&tile);
    }
}

static void multiply_turned(const matmul_plan *plan, const element *x, const element *x2,
                            element *y, ls_span rows, word *space) {
    const ls_matmul *of = &plan->call->desc->matmul;
    word *a = space + whole_lines(plan->depth * plan->b_step);
    pair_rows(a, plan->a_step, x + rows.first, of->rows, of->depth, ls_length(rows));
    pair_rows(space, plan->b_step, x2, of->columns, of->depth, of->columns);
    int64_t size = LS_SIZEOF(element) * of->depth;
    multiply_outer(&(outer_product){
        ls_length(rows), of->columns, plan->depth, a, space, plan->a_step, plan->b_step,
        y + rows.first * of->columns, of->columns,
        .to_fetch = {
            {(const char *)(x + of->depth * of->rows), 1, .bytes = size * of->rows},
            {(const char *)(x2 + of->depth * of->columns), 1, .bytes = size * of->columns}}});
}

/* Threads share out the rows of all the products. */
static void matmul_task(const void *context, int part, int parts) {
    const matmul_plan *plan = context;
    void *const *arguments = plan->call->arguments;
    const ls_matmul *of = &plan->call->desc->matmul;
    ls_span mine = ls_share(of->batches * of->rows, part, parts);
    for (int64_t i = mine.first / of->rows; i * of->rows < mine.end && mine.first < mine.end; i++)
        (of->turns_x ? multiply_turned : multiply_as_it_lies)(
            plan, elements_from(arguments[LS_X], i * of->rows * of->depth),
            elements_from(arguments[LS_X2], i * of->depth * of->columns),
            elements_from(arguments[LS_Y], i * of->rows * of->columns),
            (ls_span){ls_max(mine.first - i * of->rows, 0),
                      ls_min(mine.end - i * of->rows, of->rows)},
            (word *)arguments[LS_WORKSPACE] + part * plan->part_floats);
}

static int matmul_parts(const ls_call *call) {
    const ls_matmul *of = &call->desc->matmul;
    return ls_parts(call->threads, ls_times(of->batches * of->rows * of->columns, of->depth) / 32);
}

static void run_matmul(const ls_call *call) {
    matmul_plan plan = plan_matmul(call);
    ls_parallel(matmul_parts(call), matmul_task, &plan);
}

static int64_t matmul_workspace(const ls_call *call) {
    return 4 * plan_matmul(call).part_floats * matmul_parts(call);
}

bool suits_own_matmul(const ls_call *call) {
    const ls_matmul *of = &call->desc->matmul;
    return of->dtype == ELEMENT_DTYPE && !(of->turns_x && of->turns_x2) &&
           4 * plan_matmul(call).part_floats <= ls_min(LARGEST_BYTES, call->workspace_limit);
}

const ls_routine matmul_routine = {run_matmul, matmul_workspace};
