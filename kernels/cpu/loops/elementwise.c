/* elementwise.c: runs a formula over strided views, a block of values at a time.
 *
 * A block's registers stay in the first cache, so however long the formula, memory is passed once.
 */
#include "kernels/convert.h"
#include "kernels/cpu/loops/general.h"
#include "kernels/formula.h"

enum { FORMULA_BLOCK = 512 };

/* A vector may be stored past the end. */
typedef struct {
    _Alignas(64) float values[FORMULA_BLOCK + LINE_FLOATS];
} formula_register;

#define vec_real splat
#define vec_where choose

INLINE vec vec_clamp(vec x, float least, float most) {
    return smaller(splat(most), larger(splat(least), x));
}

INLINE vec vec_between(vec x, float least, float most) {
    return where(~((x <= least) | (x >= most)), splat(1));
}

static vec vec_sigmoid(vec x) {
    return 1 / (1 + vec_exp(-x));
}

static vec vec_normal_below(vec x) {
    return normal_below(x, exponential(-0.5F * x * x), ALL_DIGITS);
}

/* Near zero the difference would lose its digits, and the series serves. */
static vec vec_tanh(vec x) {
    vec square = x * x;
    vec series = x * (1 + square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315))));
    return choose(square < 0.04F, series, 2 * vec_sigmoid(2 * x) - 1);
}

static vec vec_ln(vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = logf(x[lane]);
    return x;
}

static vec vec_expm1(vec x) {
    vec series = x * (1 + x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * (1.0F / 120)))));
    return choose(x * x < 0.01F, series, vec_exp(x) - 1);
}

static vec vec_ln1p(vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = log1pf(x[lane]);
    return x;
}

static vec vec_pow(vec x, vec exponent) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = powf(x[lane], exponent[lane]);
    return x;
}

INLINE vec vec_sqrt(vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrtf(x[lane]);
    return x;
}

static void apply_step(float *to, const formula_register *registers, ls_formula_step step,
                       int count) {
    const float *first = registers[step.a].values, *second = registers[step.b].values;
    vec k = splat(step.k);
#define BLOCK_CASE(name, value)                                                        \
    case LS_FN_##name:                                                                 \
        for (int i = 0; i < count; i += LANES) {                                       \
            vec a = load_floats(first + i, LANES), b = load_floats(second + i, LANES); \
            (void)a, (void)b;                                                          \
            store_floats(to + i, value, LANES);                                        \
        }                                                                              \
        break;
#define BLOCK_CASES(name, value, slope) BLOCK_CASE(name, value) BLOCK_CASE(name##_GRAD, b *(slope))
    switch (step.function) {
        LS_CURVES(BLOCK_CASES, vec_)
        LS_OPERATORS(BLOCK_CASE, vec_)
    }
}

INLINE void read_run(float *to, const void *array, int64_t from, int64_t stride, ls_dtype dtype,
                     int64_t count) {
    if (stride == 1) {
        for (int64_t i = 0; i < count; i += LANES)
            store_floats(to + i, load_as(array, from + i, dtype, lanes_below(count, i)), LANES);
    } else if (stride == 0) {
        vec value = splat(load_as(array, from, dtype, 1)[0]);
        for (int64_t i = 0; i < count; i += LANES)
            store_floats(to + i, value, LANES);
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = ls_load(array, from + i * stride, dtype == LS_F32 ? LS_F32 : ELEMENT_DTYPE);
    }
}

INLINE void write_run(const float *from, void *array, int64_t to, int64_t stride, ls_dtype dtype,
                      int64_t count) {
    int64_t step = stride == 1 ? LANES : 1;
    for (int64_t i = 0; i < count; i += step)
        store_as(array, to + i * stride, dtype, load_floats(from + i, LANES),
                 (int)ls_min(step, count - i));
}

INLINE void move_vector(float *values, void *array, int64_t place, ls_dtype dtype, bool writes,
                        int64_t i, int count) {
    /* Runs with gaps between them are lost on the processor's own prefetching. */
    fetch_ahead(array, (place + i) * (dtype == LS_F32 ? 4 : 2) + 4 * LS_KIB);
    if (writes)
        store_as(array, place + i, dtype, load_floats(values + i, count), count);
    else
        store_floats(values + i, load_as(array, place + i, dtype, count), LANES);
}

/* Whole runs of adjacent values, `pitch` apart, as the channels in a concat or under a bias are. */
INLINE void move_runs(float *values, void *array, int64_t place, int64_t runs, int64_t pitch,
                      int64_t length, ls_dtype dtype, bool writes) {
    for (int64_t i = 0; i < runs; i++)
        EACH_VECTOR(length, move_vector, values + i * length, array, place + i * pitch, dtype,
                    writes);
}

/* Moves the values at the indexes in `span` between a view and a register, in runs along the last
 * axis. */
INLINE void move_block(float *values, void *array, const ls_elementwise *work, const ls_view *view,
                       ls_span span, bool writes) {
    int64_t index[LS_MOST_DIMS] = {0}, place = view->offset, last = work->rank - 1;
    for (int64_t axis = last, rest = span.first; rest; rest /= work->sizes[axis--]) {
        index[axis] = rest % work->sizes[axis];
        place += index[axis] * view->strides[axis];
    }
    for (int64_t left = span.end - span.first, run; left; left -= run, values += run) {
        run = ls_min(left, work->sizes[last] - index[last]);
        if (last && run == work->sizes[last] && view->strides[last] == 1) {
            /* All but the last of those that follow, which moves the index on as usual. */
            int64_t runs = ls_min(left / run, work->sizes[last - 1] - index[last - 1]) - 1;
            move_runs(values, array, place, runs, view->strides[last - 1], run,
                      (ls_dtype)view->dtype, writes);
            index[last - 1] += runs;
            place += runs * view->strides[last - 1];
            values += runs * run;
            left -= runs * run;
        }
        if (writes)
            write_run(values, array, place, view->strides[last], (ls_dtype)view->dtype, run);
        else
            read_run(values, array, place, view->strides[last], (ls_dtype)view->dtype, run);
        index[last] += run;
        place += run * view->strides[last];
        for (int64_t axis = last; axis > 0 && index[axis] == work->sizes[axis]; axis--) {
            place += view->strides[axis - 1] - index[axis] * view->strides[axis];
            index[axis] = 0;
            index[axis - 1]++;
        }
    }
}

static void elementwise_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_elementwise *work = &call->desc->elementwise;
    const ls_formula *formula = &work->formula;
    formula_register registers[LS_MOST_INPUTS + LS_MOST_STEPS];
    ls_span mine = ls_share(ls_elementwise_count(work), part, parts);
    for (int64_t first = mine.first; first < mine.end; first += FORMULA_BLOCK) {
        ls_span block = {first, ls_min(first + FORMULA_BLOCK, mine.end)};
        int count = (int)(block.end - first);
        for (int i = 0; i < formula->input_count; i++) {
            move_block(registers[i].values, call->arguments[ls_input_role(i)], work,
                       &work->inputs[i], block, false);
            store_floats(registers[i].values + count, splat(1), LANES);
        }
        for (int i = 0; i < formula->step_count; i++)
            apply_step(registers[LS_MOST_INPUTS + i].values, registers, formula->steps[i], count);
        move_block(registers[ls_result_register(formula)].values, call->arguments[LS_Y], work,
                   &work->output, block, true);
    }
}

static void run_elementwise(const ls_call *call) {
    int64_t count = ls_elementwise_count(&call->desc->elementwise);
    ls_parallel(ls_parts(call->threads, count), elementwise_task, call);
}

const ls_routine elementwise_routine = {.run = run_elementwise};
