/* rows.c: softmax and standardizing, and their gradients. Threads share out whole rows. */
#include "kernels/cpu/loops/rows.h"

/* A row's own copy of the arguments, which the compiler can keep in registers. */
typedef struct {
    ls_dtype dtype;
    int64_t first, length;
    const void *x, *dy, *residual;
    const float *weights;
    void *out;
} row_pass;

#define IN_ROW(array) load_as(row.array, row.first + i, row.dtype, count)
#define PUT_IN_ROW(value) store_as(row.out, row.first + i, row.dtype, value, count)
#define FETCH_ROWS(array) \
    fetch_stream((const char *)row.array + (row.first + i) * ls_dtype_bytes(row.dtype))

enum { KEPT_VALUES = 1024 };

/* Of a value that is at most 0. */
INLINE vec raised(vec x) {
    return where(~(x < -87), exponential(x));
}

/* NaN may miss the top, but not the sum. */
INLINE void softmax_row(row_pass row) {
    vec tops = splat(-INFINITY), kept[KEPT_VALUES / LANES];
    EACH_IN_ROW(row.length, FETCH_ROWS(x); tops = larger(filled(IN_ROW(x), count, -INFINITY), tops))
        ;
    float top = across_lanes(true, tops), sum;
    if (row.length <= KEPT_VALUES) {
        SUM_OVER_ROW(sum, row.length, kept[i / LANES] = raised(IN_ROW(x) - top));
        EACH_IN_ROW(row.length, PUT_IN_ROW(kept[i / LANES] * (1 / sum)))
            ;
    } else {
        SUM_OVER_ROW(sum, row.length, raised(IN_ROW(x) - top));
        EACH_IN_ROW(row.length, PUT_IN_ROW(raised(IN_ROW(x) - top) * (1 / sum)))
            ;
    }
}

INLINE void softmax_grad_row(row_pass row) {
    float product;
    SUM_OVER_ROW(product, row.length, (FETCH_ROWS(x), FETCH_ROWS(dy), IN_ROW(x) * IN_ROW(dy)));
    EACH_IN_ROW(row.length, PUT_IN_ROW(IN_ROW(x) * (IN_ROW(dy) - product)))
        ;
}

INLINE float standardize_row(row_pass row, float eps) {
    float mean, squares;
    SUM_OVER_ROW(mean, row.length, (FETCH_ROWS(x), IN_ROW(x)));
    mean /= (float)row.length;
    SUM_OVER_ROW(squares, row.length, (IN_ROW(x) - mean) * (IN_ROW(x) - mean));
    float scale = ls_standard_scale(squares / (float)row.length, eps);
    EACH_IN_ROW(row.length, FETCH_ROWS(out); PUT_IN_ROW((IN_ROW(x) - mean) * scale))
        ;
    return scale;
}

INLINE vec weighted_dy(row_pass row, int64_t i, int count) {
    return row.weights ? IN_ROW(dy) * load_floats(row.weights + i, count) : IN_ROW(dy);
}

INLINE vec with_residual(row_pass row, vec dx, int64_t i, int count) {
    if (!row.residual) return dx;
    FETCH_ROWS(residual);
    return dx + IN_ROW(residual);
}

INLINE void standardize_grad_row(row_pass row, float scale) {
    float mean, product;
    SUM_OVER_ROW(mean, row.length, (FETCH_ROWS(dy), weighted_dy(row, i, count)));
    SUM_OVER_ROW(product, row.length, (FETCH_ROWS(x), IN_ROW(x) * weighted_dy(row, i, count)));
    mean /= (float)row.length;
    product /= (float)row.length;
    EACH_IN_ROW(row.length,
                vec dx = (weighted_dy(row, i, count) - mean - IN_ROW(x) * product) * scale;
                PUT_IN_ROW(with_residual(row, dx, i, count)))
        ;
}

INLINE void take_rows(const ls_call *call, ls_dtype dtype, ls_span rows) {
    void *const *arguments = call->arguments;
    const ls_kernel_desc *desc = call->desc;
    float *scales = arguments[LS_STATS];
    row_pass row = {dtype,
                    0,
                    desc->along.length,
                    arguments[LS_X],
                    arguments[LS_DY],
                    arguments[LS_RESIDUAL],
                    arguments[LS_W],
                    arguments[arguments[LS_DY] ? LS_DX : LS_Y]};
    for (int64_t at = rows.first; at < rows.end; at++) {
        row.first = at * row.length;
        if (desc->kind == LS_SOFTMAX)
            softmax_row(row);
        else if (desc->kind == LS_SOFTMAX_GRAD)
            softmax_grad_row(row);
        else if (desc->kind == LS_STANDARDIZE)
            scales[at] = standardize_row(row, desc->norm.eps);
        else
            standardize_grad_row(row, scales[at]);
    }
}

static void rows_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    ls_span rows = ls_share(call->desc->along.outer, part, parts);
    if (LS_NARROW && call->desc->along.x != LS_F32)
        take_rows(call, ELEMENT_DTYPE, rows);
    else
        take_rows(call, LS_F32, rows);
}

static void run_rows(const ls_call *call) {
    const ls_along *along = &call->desc->along;
    ls_parallel(ls_parts(call->threads, along->outer * along->length), rows_task, call);
}

const ls_routine rows_routine = {.run = run_rows};
