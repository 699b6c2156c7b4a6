/* along.c: the general kernels that reduce or gather along one axis. Threads share out whole lines.
 */
#include "kernels/cpu/loops/rows.h"

enum { REDUCED_WIDTH = 64 * LANES };

typedef struct {
    const void *x, *x2;
    ls_dtype dtype;
    bool takes_max;
} reduction;

static reduction reduction_of(const ls_call *call) {
    const ls_along *along = &call->desc->along;
    return (reduction){call->arguments[LS_X], call->arguments[LS_X2], along->x, along->takes_max};
}

INLINE vec term_at(reduction of, int64_t i, int count) {
    vec x = load_as(of.x, i, of.dtype, count);
    return of.x2 ? x * load_as(of.x2, i, of.dtype, count) : x;
}

static void reduce_row_line(const ls_call *call, int64_t outer) {
    const ls_along *along = &call->desc->along;
    reduction of = reduction_of(call);
    int64_t length = along->length, first = outer * length;
    vec tops = splat(-INFINITY);
    float result;
    if (of.takes_max) {
        EACH_IN_ROW(length, tops = combine(true, tops,
                                           filled(term_at(of, first + i, count), count, -INFINITY)))
            ;
        result = across_lanes(true, tops);
    } else {
        SUM_OVER_ROW(result, length, term_at(of, first + i, count));
        result *= along->scale;
    }
    store_as(call->arguments[LS_Y], outer, along->y, splat(result), 1);
}

/* Joins JOINED_ROWS rows or fewer to the runs of some columns, in the order in which they lie. */
enum { JOINED_ROWS = 4 };

INLINE void join_rows(vec *runs, reduction of, int rows, int64_t pitch, int64_t first, int64_t c,
                      int count) {
    int64_t size = ls_dtype_bytes(of.dtype), ahead = ls_max(JOINED_ROWS * pitch * size, 4 * LS_KIB);
    vec run = runs[c / LANES];
    UNROLL for (int k = 0; k < rows; k++) {
        int64_t i = first + k * pitch + c;
        fetch_ahead(of.x, i * size + ahead);
        if (of.x2) fetch_ahead(of.x2, i * size + ahead);
        run = combine(of.takes_max, run, term_at(of, i, count));
    }
    runs[c / LANES] = run;
}

/* A line here is up to REDUCED_WIDTH neighbours. */
static void reduce_columns_line(const ls_call *call, int64_t line) {
    const ls_along along = call->desc->along;
    reduction of = reduction_of(call);
    int64_t across = ls_ceil_div(along.inner, REDUCED_WIDTH), outer = line / across;
    int64_t left = line % across * REDUCED_WIDTH, width = ls_min(REDUCED_WIDTH, along.inner - left);
    int64_t vectors = ls_ceil_div(width, LANES), start = outer * along.length * along.inner + left;
    vec totals[REDUCED_WIDTH / LANES], runs[REDUCED_WIDTH / LANES];
    for (int64_t row = 0; row < along.length;) {
        bool starts = !row;
        int64_t end = ls_min(row + SUMMED_RUN, along.length);
        for (int64_t v = 0; v < vectors; v++)
            runs[v] = splat(of.takes_max ? -INFINITY : 0);
        for (; row + JOINED_ROWS <= end; row += JOINED_ROWS)
            EACH_VECTOR(width, join_rows, runs, of, JOINED_ROWS, along.inner,
                        start + row * along.inner);
        for (; row < end; row++)
            EACH_VECTOR(width, join_rows, runs, of, 1, along.inner, start + row * along.inner);
        for (int64_t v = 0; v < vectors; v++)
            totals[v] = starts ? runs[v] : combine(of.takes_max, totals[v], runs[v]);
    }
    for (int64_t c = 0; along.length > 0 && c < width; c += LANES)
        store_as(call->arguments[LS_Y], outer * along.inner + left + c, along.y,
                 totals[c / LANES] * (of.takes_max ? 1 : along.scale), lanes_below(width, c));
}

/* A line here is one result's `inner` values. */
static void gather_line(const ls_call *call, int64_t line) {
    const ls_along *along = &call->desc->along;
    const int32_t *starts = call->arguments[LS_TABLE];
    const ls_gather_term *terms = ls_gather_terms(starts, along->results);
    int64_t result = line % along->results, first = line / along->results * along->length;
    for (int64_t c = 0; c < along->inner; c += LANES) {
        int count = lanes_below(along->inner, c);
        vec sum = {0};
        for (int32_t k = starts[result]; k < starts[result + 1]; k++) {
            int64_t i = (first + terms[k].index) * along->inner + c;
            sum = fused(splat(terms[k].weight), load_as(call->arguments[LS_X], i, along->x, count),
                        sum);
        }
        store_as(call->arguments[LS_Y], line * along->inner + c, along->y, sum, count);
    }
}

typedef struct {
    const ls_call *call;
    void (*run)(const ls_call *call, int64_t line);
    int64_t count;
} line_job;

static void lines_task(const void *context, int part, int parts) {
    const line_job *job = context;
    ls_span mine = ls_share(job->count, part, parts);
    for (int64_t line = mine.first; line < mine.end; line++)
        job->run(job->call, line);
}

static void run_lines(line_job job) {
    const ls_along *along = &job.call->desc->along;
    int64_t work = along->outer * ls_max(along->length, along->results) * along->inner;
    ls_parallel(ls_parts(job.call->threads, work), lines_task, &job);
}

static int64_t reduced_lines(const ls_along *along) {
    return along->outer * ls_ceil_div(along->inner, REDUCED_WIDTH);
}

static void reduce_lines(const ls_call *call) {
    const ls_along *along = &call->desc->along;
    run_lines((line_job){call, along->inner == 1 ? reduce_row_line : reduce_columns_line,
                         reduced_lines(along)});
}

/* Lines too few for the threads, as in the gradient of a bias, are cut into equal pieces. */
static int reduced_pieces(const ls_call *call) {
    const ls_along *along = &call->desc->along;
    int64_t worth = along->length * ls_min(along->inner, REDUCED_WIDTH) / LS_LEAST_SHARED;
    int64_t room = call->workspace_limit / (4 * along->outer * along->inner);
    int pieces = ls_pieces(ls_min(ls_min(worth, room), LS_MOST_PIECES / reduced_lines(along)));
    while (along->length % pieces)
        pieces /= 2;
    return pieces;
}

static int64_t reduce_workspace(const ls_call *call) {
    int64_t pieces = reduced_pieces(call);
    return pieces > 1 ? 4 * pieces * call->desc->along.outer * call->desc->along.inner : 0;
}

static void reduce_into(void *y, void *x, void *x2, ls_along along, int threads) {
    reduce_lines(&(ls_call){.desc = &(ls_kernel_desc){.along = along},
                            .arguments = (void *[LS_ROLES]){[LS_X] = x, [LS_X2] = x2, [LS_Y] = y},
                            .threads = threads});
}

static void run_reduce(const ls_call *call) {
    void *const *arguments = call->arguments;
    ls_along pieces = call->desc->along, rest = pieces;
    rest.length = reduced_pieces(call);
    if (rest.length == 1) {
        reduce_lines(call);
        return;
    }
    pieces.outer *= rest.length;
    pieces.length /= rest.length;
    pieces.y = rest.x = LS_F32;
    pieces.scale = 1;
    reduce_into(arguments[LS_WORKSPACE], arguments[LS_X], arguments[LS_X2], pieces, call->threads);
    reduce_into(arguments[LS_Y], arguments[LS_WORKSPACE], NULL, rest, call->threads);
}

static void run_gather(const ls_call *call) {
    run_lines((line_job){call, gather_line, call->desc->along.outer * call->desc->along.results});
}

const ls_routine reduce_routine = {run_reduce, reduce_workspace};
const ls_routine gather_routine = {.run = run_gather};
