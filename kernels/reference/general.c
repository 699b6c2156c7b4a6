/* general.c: the kernels for tensors of any shape. */
#include "kernels/formula.h"
#include "kernels/reference/reference.h"

static int64_t place_of(const ls_elementwise *work, const ls_view *view, int64_t i) {
    int64_t place = view->offset;
    for (int64_t axis = work->rank - 1; axis >= 0; i /= work->sizes[axis--])
        place += i % work->sizes[axis] * view->strides[axis];
    return place;
}

void ls_reference_elementwise(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_elementwise *work = &desc->elementwise;
    const ls_formula *formula = &work->formula;
    for (int64_t i = 0, count = ls_elementwise_count(work); i < count; i++) {
        float registers[LS_MOST_INPUTS + LS_MOST_STEPS] = {0};
        for (int k = 0; k < formula->input_count; k++)
            registers[k] = ls_load(arguments[ls_input_role(k)], place_of(work, &work->inputs[k], i),
                                   (ls_dtype)work->inputs[k].dtype);
        for (int k = 0; k < formula->step_count; k++) {
            ls_formula_step step = formula->steps[k];
            registers[LS_MOST_INPUTS + k] =
                ls_apply(step.function, registers[step.a], registers[step.b], step.k);
        }
        ls_store(arguments[LS_Y], place_of(work, &work->output, i), (ls_dtype)work->output.dtype,
                 registers[ls_result_register(formula)]);
    }
}

/* Element `k` along the axis, in the line of X that leads to element `i` of Y. */
static float along_line(const ls_along *along, const void *x, int64_t i, int64_t k) {
    int64_t outer = i / along->inner / along->results;
    return ls_load(x, (outer * along->length + k) * along->inner + i % along->inner, along->x);
}

void ls_reference_reduce(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_along *along = &desc->along;
    for (int64_t i = 0; i < along->outer * along->inner; i++) {
        double sum = 0;
        float most = -INFINITY;
        for (int64_t k = 0; k < along->length; k++) {
            float term = along_line(along, arguments[LS_X], i, k);
            if (arguments[LS_X2]) term *= along_line(along, arguments[LS_X2], i, k);
            sum += term;
            most = ls_larger(most, term);
        }
        ls_store(arguments[LS_Y], i, along->y,
                 along->takes_max ? most : (float)(sum * along->scale));
    }
}

void ls_reference_gather(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_along *along = &desc->along;
    const int32_t *starts = arguments[LS_TABLE];
    const ls_gather_term *terms = ls_gather_terms(starts, along->results);
    for (int64_t i = 0; i < along->outer * along->results * along->inner; i++) {
        int64_t result = i / along->inner % along->results;
        double sum = 0;
        for (int32_t k = starts[result]; k < starts[result + 1]; k++)
            sum += (double)terms[k].weight * along_line(along, arguments[LS_X], i, terms[k].index);
        ls_store(arguments[LS_Y], i, along->y, (float)sum);
    }
}

void ls_reference_matmul(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_matmul *of = &desc->matmul;
    for (int64_t i = 0; i < of->batches * of->rows * of->columns; i++) {
        int64_t column = i % of->columns, row = i / of->columns % of->rows;
        int64_t first = i / of->columns / of->rows * of->depth;
        double sum = 0;
        for (int64_t k = 0; k < of->depth; k++) {
            int64_t left = of->turns_x ? k * of->rows + row : row * of->depth + k;
            int64_t right = of->turns_x2 ? column * of->depth + k : k * of->columns + column;
            sum += (double)ls_load(arguments[LS_X], first * of->rows + left, of->dtype) *
                   ls_load(arguments[LS_X2], first * of->columns + right, of->dtype);
        }
        ls_store(arguments[LS_Y], i, of->dtype, (float)sum);
    }
}

/* ---- Rows ---- */

// NOLINTBEGIN(bugprone-macro-parentheses): a variable's name takes none
#define EACH_ROW(row) for (int64_t row = 0; row < desc->along.outer; row++)
#define EACH_IN_ROW(i, row) \
    for (int64_t i = (row)*desc->along.length; i < ((row) + 1) * desc->along.length; i++)
// NOLINTEND(bugprone-macro-parentheses)
#define AT(role, i) ((double)ls_load(arguments[role], i, desc->along.x))
#define PUT(role, i, value) ls_store(arguments[role], i, desc->along.x, (float)(value))

void ls_reference_softmax(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    EACH_ROW(row) {
        double top = -INFINITY, sum = 0;
        EACH_IN_ROW(i, row)
            top = fmax(top, AT(LS_X, i));
        EACH_IN_ROW(i, row)
            sum += exp(AT(LS_X, i) - top);
        EACH_IN_ROW(i, row)
            PUT(LS_Y, i, exp(AT(LS_X, i) - top) / sum);
    }
}

void ls_reference_softmax_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    EACH_ROW(row) {
        double product = 0;
        EACH_IN_ROW(i, row)
            product += AT(LS_X, i) * AT(LS_DY, i);
        EACH_IN_ROW(i, row)
            PUT(LS_DX, i, AT(LS_X, i) * (AT(LS_DY, i) - product));
    }
}

void ls_reference_standardize(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    float *scales = arguments[LS_STATS];
    double length = (double)desc->along.length;
    EACH_ROW(row) {
        double mean = 0, variance = 0;
        EACH_IN_ROW(i, row)
            mean += AT(LS_X, i) / length;
        EACH_IN_ROW(i, row)
            variance += (AT(LS_X, i) - mean) * (AT(LS_X, i) - mean) / length;
        scales[row] = (float)(1 / sqrt(variance + desc->norm.eps));
        EACH_IN_ROW(i, row)
            PUT(LS_Y, i, (AT(LS_X, i) - mean) * scales[row]);
    }
}

static double weighted_dy(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i) {
    const float *weights = arguments[LS_W];
    return AT(LS_DY, i) * (weights ? weights[i % desc->along.length] : 1);
}

void ls_reference_standardize_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *scales = arguments[LS_STATS];
    double length = (double)desc->along.length;
    EACH_ROW(row) {
        double mean = 0, product = 0;
        EACH_IN_ROW(i, row)
            mean += weighted_dy(desc, arguments, i) / length;
        EACH_IN_ROW(i, row)
            product += weighted_dy(desc, arguments, i) * AT(LS_X, i) / length;
        EACH_IN_ROW(i, row)
            PUT(LS_DX, i,
                (weighted_dy(desc, arguments, i) - mean - AT(LS_X, i) * product) * scales[row] +
                    (arguments[LS_RESIDUAL] ? AT(LS_RESIDUAL, i) : 0));
    }
}
