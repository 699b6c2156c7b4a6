/* along.c: the general kernels that work along one axis. Threads share out whole lines. */
#include "kernels/cpu/loops/general.h"

/* A long sum is a sum of runs, so that its error grows slowly. */
enum { SUMMED_RUN = 64, REDUCED_VECTORS = 8, REDUCED_WIDTH = REDUCED_VECTORS * LANES };

INLINE vec combine(bool takes_max, vec so_far, vec x) {
    return takes_max ? choose((x > so_far) | is_nan(x), x, so_far) : so_far + x;
}

INLINE vec neutral(bool takes_max) {
    return splat(takes_max ? -INFINITY : 0);
}

INLINE float across_lanes(bool takes_max, vec lanes) {
    float values[LANES];
    memcpy(values, &lanes, sizeof values);
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            values[i] =
                takes_max ? ls_larger(values[i], values[i + half]) : values[i] + values[i + half];
    return values[0];
}

/* Sets `result` to the sum, or the maximum, of `term` over a row. It is a vector of `count` lanes
 * from element `i`. */
#define OVER_ROW(result, takes_max, row, term)                                              \
    do {                                                                                    \
        vec total = neutral(takes_max);                                                     \
        for (int64_t i = (row).first; i < (row).end;) {                                     \
            vec run = neutral(takes_max);                                                   \
            for (int added = 0; added < SUMMED_RUN && i < (row).end; added++, i += LANES) { \
                int count = lanes_below((row).end, i);                                      \
                run = combine(takes_max, run,                                               \
                              choose(lane_numbers() < count, term, neutral(takes_max)));    \
            }                                                                               \
            total = combine(takes_max, total, run);                                         \
        }                                                                                   \
        (result) = across_lanes(takes_max, total);                                          \
    } while (0)

#define STORE_ROW(role, row, term)                                            \
    for (int64_t i = (row).first; i < (row).end; i += LANES) {                \
        int count = lanes_below((row).end, i);                                \
        store_as(call->arguments[role], i, call->desc->along.x, term, count); \
    }

#define ROW_OF(role) load_as(call->arguments[role], i, call->desc->along.x, count)

static ls_span row_at(const ls_call *call, int64_t outer) {
    return (ls_span){outer * call->desc->along.length, (outer + 1) * call->desc->along.length};
}

static void softmax_line(const ls_call *call, int64_t outer) {
    ls_span row = row_at(call, outer);
    float top, sum;
    OVER_ROW(top, true, row, ROW_OF(LS_X));
    OVER_ROW(sum, false, row, vec_exp(ROW_OF(LS_X) - top));
    STORE_ROW(LS_Y, row, vec_exp(ROW_OF(LS_X) - top) / sum)
}

static void softmax_grad_line(const ls_call *call, int64_t outer) {
    ls_span row = row_at(call, outer);
    float product;
    OVER_ROW(product, false, row, ROW_OF(LS_X) * ROW_OF(LS_DY));
    STORE_ROW(LS_DX, row, ROW_OF(LS_X) * (ROW_OF(LS_DY) - product))
}

static void standardize_line(const ls_call *call, int64_t outer) {
    ls_span row = row_at(call, outer);
    float length = (float)call->desc->along.length, mean, squares;
    OVER_ROW(mean, false, row, ROW_OF(LS_X));
    mean /= length;
    OVER_ROW(squares, false, row, (ROW_OF(LS_X) - mean) * (ROW_OF(LS_X) - mean));
    float scale = ls_standard_scale(squares / length, call->desc->norm.eps);
    ((float *)call->arguments[LS_STATS])[outer] = scale;
    STORE_ROW(LS_Y, row, (ROW_OF(LS_X) - mean) * scale)
}

static void standardize_grad_line(const ls_call *call, int64_t outer) {
    ls_span row = row_at(call, outer);
    float length = (float)call->desc->along.length, sum, product;
    float scale = ((const float *)call->arguments[LS_STATS])[outer];
    OVER_ROW(sum, false, row, ROW_OF(LS_DY));
    OVER_ROW(product, false, row, ROW_OF(LS_X) * ROW_OF(LS_DY));
    STORE_ROW(LS_DX, row,
              (ROW_OF(LS_DY) - sum / length - ROW_OF(LS_X) * (product / length)) * scale)
}

static void reduce_row_line(const ls_call *call, int64_t outer) {
    const ls_along *along = &call->desc->along;
    ls_span row = row_at(call, outer);
    float result;
    OVER_ROW(result, along->takes_max, row, ROW_OF(LS_X));
    store_as(call->arguments[LS_Y], outer, along->y,
             splat(along->takes_max ? result : result * along->scale), 1);
}

/* A line here is up to REDUCED_WIDTH neighbours. */
static void reduce_columns_line(const ls_call *call, int64_t line) {
    const ls_along *along = &call->desc->along;
    int64_t across = ls_ceil_div(along->inner, REDUCED_WIDTH), outer = line / across;
    int64_t left = line % across * REDUCED_WIDTH;
    int64_t width = ls_min(REDUCED_WIDTH, along->inner - left);
    vec totals[REDUCED_VECTORS] = {0};
    for (int64_t first = 0; first < along->length; first += SUMMED_RUN)
        for (int64_t c = 0; c < width; c += LANES) {
            int64_t i = (outer * along->length + first) * along->inner + left + c;
            int count = lanes_below(width, c);
            vec run = neutral(along->takes_max);
            for (int64_t k = ls_min(SUMMED_RUN, along->length - first); k; k--, i += along->inner)
                run = combine(along->takes_max, run, ROW_OF(LS_X));
            totals[c / LANES] = first ? combine(along->takes_max, totals[c / LANES], run) : run;
        }
    for (int64_t c = 0; c < width; c += LANES)
        store_as(call->arguments[LS_Y], outer * along->inner + left + c, along->y,
                 totals[c / LANES] * (along->takes_max ? 1 : along->scale), lanes_below(width, c));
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
            sum = fused(splat(terms[k].weight), ROW_OF(LS_X), sum);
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

static void reduce_into(void *y, void *x, ls_along along, int threads) {
    reduce_lines(&(ls_call){.desc = &(ls_kernel_desc){.along = along},
                            .arguments = (void *[LS_ROLES]){[LS_X] = x, [LS_Y] = y},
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
    reduce_into(arguments[LS_WORKSPACE], arguments[LS_X], pieces, call->threads);
    reduce_into(arguments[LS_Y], arguments[LS_WORKSPACE], rest, call->threads);
}

static void run_gather(const ls_call *call) {
    run_lines((line_job){call, gather_line, call->desc->along.outer * call->desc->along.results});
}

const ls_routine reduce_routine = {run_reduce, reduce_workspace};
const ls_routine gather_routine = {.run = run_gather};

#define ROW_ROUTINE(name)                                                  \
    static void run_##name(const ls_call *call) {                          \
        run_lines((line_job){call, name##_line, call->desc->along.outer}); \
    }                                                                      \
    const ls_routine name##_routine = {.run = run_##name}

ROW_ROUTINE(softmax);
ROW_ROUTINE(softmax_grad);
ROW_ROUTINE(standardize);
ROW_ROUTINE(standardize_grad);
