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

INLINE void move_vector(float *values, void *array, int64_t place, ls_dtype dtype, bool writes,
                        int64_t i, int count) {
    /* The processor's own prefetching loses track between blocks, and at gaps between runs. */
    fetch_ahead(array, (place + i) * (dtype == LS_F32 ? 4 : 2) + 4 * LS_KIB);
    if (writes)
        store_as(array, place + i, dtype, load_floats(values + i, count), count);
    else
        store_floats(values + i, load_as(array, place + i, dtype, count), LANES);
}

INLINE void read_run(float *to, const void *array, int64_t from, int64_t stride, ls_dtype dtype,
                     int64_t count) {
    if (stride == 1) {
        EACH_VECTOR(count, move_vector, to, (void *)array, from, dtype, false);
    } else if (stride == 0) {
        vec value = splat(load_as(array, from, dtype, 1)[0]);
        for (int64_t i = 0; i < count; i += LANES)
            store_floats(to + i, value, LANES);
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = ls_load(array, from + i * stride, dtype == LS_F32 ? LS_F32 : ELEMENT_DTYPE);
    }
}

INLINE void write_run(float *from, void *array, int64_t to, int64_t stride, ls_dtype dtype,
                      int64_t count) {
    if (stride == 1) EACH_VECTOR(count, move_vector, from, array, to, dtype, true);
    for (int64_t i = 0; stride != 1 && i < count; i++)
        store_as(array, to + i * stride, dtype, splat(from[i]), 1);
}

/* Whole runs of adjacent values, `pitch` apart, as the channels in a concat or under a bias are. */
INLINE void move_runs(float *values, void *array, int64_t place, int64_t runs, int64_t pitch,
                      int64_t length, ls_dtype dtype, bool writes) {
    for (int64_t i = 0; i < runs; i++)
        EACH_VECTOR(length, move_vector, values + i * length, array, place + i * pitch, dtype,
                    writes);
}

typedef struct {
    int64_t index[LS_MOST_DIMS];
} block_index;

/* Moves `count` values between a view and a register, in runs along the last axis. */
INLINE void move_block(float *values, void *array, const ls_elementwise *work, const ls_view *view,
                       block_index start, int64_t count, bool writes) {
    int64_t *index = start.index, place = view->offset, last = work->rank - 1;
    for (int axis = 0; axis <= last; axis++)
        place += index[axis] * view->strides[axis];
    for (int64_t left = count, run; left; left -= run, values += run) {
        run = ls_min(left, work->sizes[last] - index[last]);
        if (last && run == work->sizes[last] && view->strides[last] == 1) {
            /* All but the last of those that follow, which moves the index on as usual. */
            int64_t runs =
                ls_min((int32_t)left / (int32_t)run, work->sizes[last - 1] - index[last - 1]) - 1;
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
        int count = (int)ls_min(FORMULA_BLOCK, mine.end - first);
        block_index block = {{0}};
        int64_t axis = work->rank - 1, rest = first;
        for (; axis > 0; rest /= work->sizes[axis--])
            block.index[axis] = rest % work->sizes[axis];
        block.index[0] = rest;
        for (int i = 0; i < formula->input_count; i++) {
            move_block(registers[i].values, call->arguments[ls_input_role(i)], work,
                       &work->inputs[i], block, count, false);
            store_floats(registers[i].values + count, splat(1), LANES);
        }
        for (int i = 0; i < formula->step_count; i++)
            apply_step(registers[LS_MOST_INPUTS + i].values, registers, formula->steps[i], count);
        move_block(registers[ls_result_register(formula)].values, call->arguments[LS_Y], work,
                   &work->output, block, count, true);
    }
}

INLINE void copy_elements(element *to, const element *from, int64_t to_ahead, int64_t from_ahead,
                          int64_t i, int count) {
    fetch_ahead(to + i, to_ahead);
    fetch_ahead(from + i, from_ahead);
    copy_lanes(to + i, from + i, count, sizeof *to);
}

/* Whether it only moves runs of activations, which then need no registers. */
static bool copies_runs(const ls_elementwise *work) {
    int64_t last = work->rank - 1;
    return !work->formula.step_count && last && work->inputs->dtype == ELEMENT_DTYPE &&
           work->output.dtype == ELEMENT_DTYPE && work->inputs->strides[last] == 1 &&
           work->output.strides[last] == 1;
}

static void copy_runs_task(const void *context, int part, int parts) {
    enum { AHEAD = 2048 }; /* values, in whole runs */
    const ls_call *call = context;
    const ls_elementwise *work = &call->desc->elementwise;
    const int64_t *to_strides = work->output.strides, *from_strides = work->inputs->strides;
    int64_t down = work->rank - 2, length = work->sizes[down + 1];
    int64_t to_step = to_strides[down], from_step = from_strides[down];
    int64_t ahead = ls_ceil_div(AHEAD, length) * LS_SIZEOF(element);
    ls_span mine = ls_share(ls_elementwise_count(work) / length, part, parts);
    for (int64_t run = mine.first, runs; run < mine.end; run += runs) {
        element *to = elements_from(call->arguments[LS_Y], work->output.offset);
        const element *from = elements_from(call->arguments[LS_X], work->inputs->offset);
        for (int64_t axis = down, rest = run; rest; rest /= work->sizes[axis--]) {
            to += rest % work->sizes[axis] * to_strides[axis];
            from += rest % work->sizes[axis] * from_strides[axis];
        }
        runs = ls_min(work->sizes[down] - run % work->sizes[down], mine.end - run);
        for (int64_t i = 0; i < runs; i++)
            EACH_VECTOR(length, copy_elements, to + i * to_step, from + i * from_step,
                        ahead * to_step, ahead * from_step);
    }
}

static void run_elementwise(const ls_call *call) {
    const ls_elementwise *work = &call->desc->elementwise;
    ls_parallel(ls_parts(call->threads, ls_elementwise_count(work)),
                copies_runs(work) ? copy_runs_task : elementwise_task, call);
}

const ls_routine elementwise_routine = {.run = run_elementwise};
