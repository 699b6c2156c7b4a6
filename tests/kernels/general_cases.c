#include "tests/kernels/general_cases.h"

#include "kernels/formula.h"

static ls_dtype roll_dtype(dice *random) {
    return roll(random, 0, 3) ? LS_BF16 : LS_F32;
}

typedef enum { DENSE, BROADCAST, SCATTERED } view_style;

/* A scattered one has its axes in any order, with gaps. */
static ls_view roll_view(const ls_elementwise *work, view_style style, dice *random) {
    ls_view view = {style == SCATTERED ? roll(random, 0, 5) : 0, .dtype = roll_dtype(random)};
    int64_t stride = 1, turn = style == SCATTERED ? roll(random, 0, work->rank - 1) : 0;
    for (int64_t k = work->rank - 1; k >= 0; k--) {
        int64_t axis = (k + turn) % work->rank;
        if (style == BROADCAST && roll(random, 0, 1)) continue;
        if (style == SCATTERED && !roll(random, 0, 3)) stride *= 2;
        view.strides[axis] = stride;
        stride *= work->sizes[axis];
    }
    return view;
}

static uint8_t roll_register(const ls_formula *formula, dice *random) {
    int64_t which = roll(random, 0, formula->input_count + formula->step_count - 1);
    return (uint8_t)(which < formula->input_count ? which
                                                  : which - formula->input_count + LS_MOST_INPUTS);
}

/* Sums and products, whose error stays small, and then any function, which sees exact inputs. */
static void roll_formula(ls_formula *formula, dice *random) {
    static const ls_function tame[] = {LS_FN_ADD, LS_FN_SUB, LS_FN_MUL, LS_FN_SCALE};
    formula->input_count = (int32_t)roll(random, 1, LS_MOST_INPUTS);
    for (int64_t left = roll(random, 0, 3) ? roll(random, 1, 3) : LS_MOST_STEPS; left; left--) {
        ls_formula_step step = {.k = 0.25F};
        step.a = roll_register(formula, random);
        step.b = roll_register(formula, random);
        step.function = (uint16_t)tame[roll(random, 0, LS_COUNT(tame) - 1)];
        if (left == 1) step.function = (uint16_t)roll(random, 0, LS_FUNCTIONS - 1);
        formula->steps[formula->step_count++] = step;
    }
}

static void roll_elementwise(ls_kernel_desc *desc, bool large, dice *random) {
    ls_elementwise *work = &desc->elementwise;
    work->rank = roll(random, 1, large ? 3 : LS_MOST_DIMS);
    for (int axis = 0; axis < work->rank; axis++)
        work->sizes[axis] = roll(random, 1, axis == work->rank - 1 ? 40 : 3);
    if (large) work->sizes[0] *= 1 + 40000 / ls_elementwise_count(work);
    bool copies = desc->kind == LS_COPY;
    work->formula.input_count = 1;
    if (!copies) roll_formula(&work->formula, random);
    work->output = roll_view(work, copies && roll(random, 0, 1) ? SCATTERED : DENSE, random);
    desc->roles = ROLE(Y);
    for (int i = 0; i < work->formula.input_count; i++) {
        work->inputs[i] = roll_view(work, (view_style)roll(random, DENSE, SCATTERED), random);
        desc->roles |= LS_ROLE_BIT(ls_input_role(i));
    }
}

static void roll_along(ls_kernel_desc *desc, bool large, dice *random) {
    ls_kernel_kind kind = desc->kind;
    ls_along *along = &desc->along;
    bool rows = kind != LS_REDUCE && kind != LS_GATHER;
    along->outer = roll(random, 1, 5);
    along->inner = rows || !roll(random, 0, 2) ? 1 : roll(random, 2, large ? 40 : 150);
    along->length = roll(random, 1, roll(random, 0, 1) ? 20 : 150);
    if (large) along->length = 1 + 40000 / along->outer / along->inner;
    if (large && kind == LS_REDUCE && roll(random, 0, 1)) { /* one line, which threads must share */
        along->outer = 1;
        along->length = ls_round_up(140000 / along->inner, roll(random, 1, 4));
    }
    along->results = rows ? along->length : kind == LS_REDUCE ? 1 : roll(random, 1, 20);
    along->x = along->y = roll_dtype(random);
    desc->roles = ROLE(X) | ROLE(Y);
    if (kind == LS_SOFTMAX_GRAD || kind == LS_STANDARDIZE_GRAD)
        desc->roles = ROLE(X) | ROLE(DY) | ROLE(DX);
    if (kind == LS_STANDARDIZE || kind == LS_STANDARDIZE_GRAD) {
        desc->roles |= ROLE(STATS);
        desc->norm.eps = 1e-2F;
        if (kind == LS_STANDARDIZE_GRAD && roll(random, 0, 1)) desc->roles |= ROLE(W);
        if (kind == LS_STANDARDIZE_GRAD && roll(random, 0, 1)) desc->roles |= ROLE(RESIDUAL);
    } else if (kind == LS_REDUCE) {
        along->y = roll(random, 0, 1) ? along->x : LS_F32;
        along->takes_max = !roll(random, 0, 2);
        if (!roll(random, 0, 2)) desc->roles |= ROLE(X2);
        along->scale = 1 / sqrtf((float)along->length);
    } else if (kind == LS_GATHER) {
        desc->roles |= ROLE(TABLE);
        desc->count = roll(random, 1, 3 * along->results);
    }
}

ls_kernel_desc random_general_desc(ls_kernel_kind kind, bool large, dice *random) {
    ls_kernel_desc desc = {.kind = kind};
    if (kind == LS_ELEMENTWISE || kind == LS_COPY) {
        roll_elementwise(&desc, large, random);
    } else if (kind == LS_MATMUL) {
        int64_t least = large ? 50 : 1, most = large ? 70 : roll(random, 0, 1) ? 4 : 40;
        desc.matmul.batches = roll(random, 1, 7);
        desc.matmul.rows = roll(random, least, most);
        desc.matmul.columns = roll(random, least, most);
        desc.matmul.depth = roll(random, least, most);
        desc.matmul.turns_x = (int16_t)roll(random, 0, 1);
        desc.matmul.turns_x2 = (int16_t)roll(random, 0, 1);
        desc.matmul.dtype = roll_dtype(random);
        desc.roles = ROLE(X) | ROLE(X2) | ROLE(Y);
    } else {
        roll_along(&desc, large, random);
    }
    return desc;
}

void settle_general_types(ls_kernel_desc *desc) {
    ls_dtype narrow = ls_activation_dtype(desc->precision);
    ls_dtype *dtypes[] = {&desc->along.x, &desc->along.y, &desc->matmul.dtype};
    for (int i = 0; i < LS_COUNT(dtypes); i++)
        if (*dtypes[i] != LS_F32) *dtypes[i] = narrow;
    for (int i = 0; i <= LS_MOST_INPUTS; i++) {
        ls_view *view = i ? &desc->elementwise.inputs[i - 1] : &desc->elementwise.output;
        if (view->dtype != LS_F32) view->dtype = narrow;
    }
}

/* Some results have no terms, and some many. */
void fill_gather_table(trial *subject, dice *random) {
    const ls_along *along = &subject->desc.along;
    int32_t *starts = subject->data[LS_TABLE], count = (int32_t)subject->desc.count;
    ls_gather_term *terms = (ls_gather_term *)ls_gather_terms(starts, along->results);
    starts[0] = 0;
    for (int64_t j = 1; j <= along->results; j++)
        starts[j] = (int32_t)ls_min(count, starts[j - 1] + roll(random, 0, 4));
    for (int32_t k = 0; k < count; k++) {
        terms[k].index = (int32_t)roll(random, 0, along->length - 1);
        terms[k].weight = roll_real(random, -1, 1);
    }
}
