/* computing.c: applies the graph's ops to terms, at once if those are known. */
#include "import/importer.h"
#include "ir/serialize.h"
#include "kernels/formula.h"

enum { MOST_OPERANDS = 3, MOST_INPUTS = 5 };

static const ls_op *op_called(ls_importer *self, const char *name) {
    const ls_op *op = &ls_op_add;
    if (!ls_failed(self)) self->graph->status = ls_find_op(&op, name, self->graph->err);
    return ls_failed(self) ? &ls_op_add : op;
}

static void check_range(ls_importer *self, const ls_attribute *attribute, double number) {
    bool real = attribute->type == LS_NUMBER_ATTRIBUTE;
    double least = real ? (float)attribute->least : attribute->least,
           most = real ? (float)attribute->most : attribute->most;
    if (least < most && !(number >= least && number <= most))
        ls_decline(self, "has the %s %.10g, which must be from %.10g to %.10g", attribute->name,
                   number, attribute->least, attribute->most);
}

static void set_option(void *attributes, ls_importer *self, const ls_op *op, ls_option option) {
    const ls_attribute *attribute = op->attributes;
    while (strcmp(attribute->name, option.name) != 0)
        attribute++;
    void *field = (char *)attributes + attribute->offset;
    for (int i = 0; i < option.list.rank; i++)
        check_range(self, attribute, (double)option.list.at[i]);
    if (attribute->type <= LS_NUMBER_ATTRIBUTE) check_range(self, attribute, option.number);
    if (ls_failed(self)) return;
    if (attribute->type < LS_NUMBER_ATTRIBUTE) *(int64_t *)field = (int64_t)option.number;
    if (attribute->type == LS_NUMBER_ATTRIBUTE) *(float *)field = (float)option.number;
    if (attribute->type > LS_NUMBER_ATTRIBUTE) *(ls_dims *)field = option.list;
}

int ls_emit_op(ls_importer *self, const char *name, const ls_option *options, const int *inputs,
               int count) {
    const ls_op *op = op_called(self, name);
    if (self->graph->node_count > 4 * LS_MOST_NODES) /* with those that patterns replace */
        ls_decline(self, "makes the model over %d ops, which is the limit", LS_MOST_NODES);
    void *attributes = ls_scratch(self, 1, (int64_t)op->attribute_bytes);
    if (!attributes) return 0;
    ls_default_attributes(attributes, op);
    for (; options && options->name; options++)
        set_option(attributes, self, op, *options);
    return ls_recognize(self, ls_emit(self->graph, op, attributes, inputs, count));
}

ls_term ls_compute(ls_importer *self, const char *op, const ls_option *options,
                   const ls_term *inputs, int count) {
    int values[MOST_INPUTS];
    for (int k = 0; k < count; k++)
        values[k] = ls_value_of(self, inputs[k]);
    return ls_term_of_value(self, ls_emit_op(self, op, options, values, count));
}

/* ---- Known terms ---- */

static ls_dims common_dims(ls_importer *self, const ls_term *operands, int count) {
    ls_dims dims = {0};
    for (int k = 0; k < count; k++) {
        if (!operands[k].kind) ls_decline(self, "lacks an input");
        dims = ls_broadcast_dims(self, dims, operands[k].dims);
    }
    return dims;
}

static ls_term fold(ls_importer *self, ls_number_kind type, ls_folder *function,
                    const void *context, const ls_term *operands, int count) {
    ls_dims dims = common_dims(self, operands, count);
    ls_term whole[MOST_OPERANDS], made;
    bool uniform = true, follows_batch = false;
    for (int k = 0; k < count; k++) {
        whole[k] = ls_expanded(self, ls_known(self, operands[k], "its input"), dims);
        uniform &= whole[k].uniform;
        follows_batch |= ls_follows_batch(&whole[k]);
    }
    double *lanes[LS_LANES], at[MOST_OPERANDS] = {0};
    int lane = ls_new_known(&made, lanes, self, type, uniform ? (ls_dims){0} : dims, follows_batch);
    for (int64_t size = ls_count_of(made); lane--;)
        for (int64_t i = 0; i < size; i++) {
            for (int k = 0; k < count; k++)
                at[k] = ls_number_at(&whole[k], lane, i);
            lanes[lane][i] = function(at, context);
        }
    /* As the model would round them. A multiple of the batch has to stay exact. */
    for (int64_t i = 0, size = ls_count_of(made); made.kind && type == LS_REALS && i < size; i++)
        if (!follows_batch || lanes[0][i] == lanes[1][i])
            lanes[0][i] = lanes[1][i] = (float)lanes[0][i];
    made = ls_settled(made);
    made.dims = dims;
    return made;
}

/* Two samples say what all the others get only from sums and multiples of their numbers. */
ls_term ls_fold(ls_importer *self, ls_number_kind type, ls_folder *function, const void *context,
                const ls_term *operands, int count) {
    for (int k = 0; k < count; k++)
        if (ls_follows_batch(&operands[k]) && ls_is_batched(operands[k].dims))
            return ls_decline_mixing(self);
    return fold(self, type, function, context, operands, count);
}

typedef struct {
    int function;
    double k;
    bool whole;
} formula_step;

static double apply_step(const double *x, const void *context) {
    const formula_step *step = context;
    double a = x[0], b = x[1];
    switch (step->function) {
    case LS_FN_ADD: return a + b;
    case LS_FN_SUB: return a - b;
    case LS_FN_MUL: return a * b;
    case LS_FN_DIV: return step->whole ? trunc(a / b) : a / b;
    case LS_FN_POW: return step->whole ? trunc(pow(a, b)) : pow(a, b);
    case LS_FN_MAXIMUM: return fmax(a, b);
    case LS_FN_MINIMUM: return fmin(a, b);
    case LS_FN_EQUAL: return a == b;
    case LS_FN_GREATER: return a > b;
    case LS_FN_ABS: return fabs(a);
    case LS_FN_RELU: return fmax(a, 0);
    case LS_FN_SCALE: return step->k * a;
    default: return ls_apply(step->function, (float)a, (float)b, (float)step->k);
    }
}

static double choose(const double *x, const void *context) {
    (void)context;
    return x[0] != 0 ? x[1] : x[2];
}

/* ---- Any terms ---- */

ls_term ls_curve(ls_importer *self, const char *name, double k, ls_term x) {
    const ls_op *op = op_called(self, name);
    if (x.kind == LS_KNOWN)
        return ls_fold(self, x.type, apply_step, &(formula_step){op->variant, .k = k}, &x, 1);
    if (op == &ls_op_scale && k == 1) return x;
    return LS_COMPUTE(self, name,
                      op->attributes ? LS_OPTIONS({op->attributes->name, .number = k}) : NULL, x);
}

/* Of a known term, only as much becomes a constant as broadcasting needs. */
static ls_term compute_broadcast(ls_importer *self, const char *op, ls_term *operands, int count) {
    ls_dims dims = common_dims(self, operands, count);
    for (ls_term *x = operands; x < operands + count; x++) {
        int batch = ls_batch_axis(x->dims);
        if (x->kind == LS_KNOWN && batch >= 0 && x->dims.at[batch] == LS_BATCH)
            x->dims.at[batch] = 1;
        if (x->kind == LS_KNOWN && x->uniform) x->dims.rank = 0;
    }
    return ls_expanded(self, ls_compute(self, op, NULL, operands, count), dims);
}

static bool all_known(ls_importer *self, ls_term *operands, int count) {
    bool known = true;
    for (int k = 0; k < count; k++) {
        known &= operands[k].kind == LS_KNOWN;
        for (int other = 0; other < count; other++)
            operands[k] = ls_without_fixed_batch(self, operands[k], operands[other].dims);
    }
    return known;
}

/* `x` with a number, if that is a scaling or does nothing; else absent. */
static ls_term simplified(ls_importer *self, int function, ls_term x, ls_term other, bool first) {
    double number;
    if (!ls_is_filled_with(&number, other) || !isnormal((float)(number + (number == 0))))
        return (ls_term){0};
    if (function == LS_FN_MUL) return ls_curve(self, "scale", number, x);
    if (function == LS_FN_DIV && first && number != 0)
        return ls_curve(self, "scale", 1 / number, x);
    if (function == LS_FN_POW && first && number == 2) return ls_binary(self, "mul", x, x);
    if (function == LS_FN_POW && first && number == 0.5) return ls_curve(self, "sqrt", 0, x);
    if (function == LS_FN_POW && first && number == 3)
        return ls_binary(self, "mul", ls_binary(self, "mul", x, x), x);
    bool adds = function == LS_FN_ADD || (function == LS_FN_SUB && first);
    return adds && number == 0 ? x : (ls_term){0};
}

ls_term ls_binary(ls_importer *self, const char *name, ls_term a, ls_term b) {
    if (ls_is_random(a) || ls_is_random(b)) return ls_with_random(self, name, a, b);
    const ls_op *op = op_called(self, name);
    ls_term both[] = {a, b}, made = {0};
    ls_number_kind type = op->is_flat                                      ? LS_TRUTHS
                          : b.type == LS_REALS && op->variant != LS_FN_POW ? LS_REALS
                                                                           : a.type;
    bool linear =
        op == &ls_op_add || (op == &ls_op_mul && !(ls_follows_batch(&a) && ls_follows_batch(&b)));
    if (all_known(self, both, 2))
        return (linear ? fold : ls_fold)(self, type, apply_step,
                                         &(formula_step){op->variant, .whole = type == LS_WHOLES},
                                         both, 2);
    if (type == LS_WHOLES && op->variant == LS_FN_DIV)
        return ls_decline(self, "divides whole numbers that come from the samples; use floats");
    ls_dims dims = common_dims(self, both, 2);
    for (int k = 0; k < 2 && !made.kind; k++)
        made = simplified(self, op->variant, both[k], both[!k], !k);
    made = made.kind ? ls_expanded(self, made, dims) : compute_broadcast(self, name, both, 2);
    made.type = type;
    return made;
}

ls_term ls_with_number(ls_importer *self, const char *op, ls_term a, double b) {
    return ls_binary(self, op, a, ls_filled(self, a.type, (ls_dims){0}, b));
}

ls_term ls_where_true(ls_importer *self, ls_term condition, ls_term yes, ls_term no) {
    ls_term all[] = {condition, yes, no};
    double always;
    if (all_known(self, all, 3)) return ls_fold(self, yes.type, choose, NULL, all, 3);
    if (ls_is_filled_with(&always, all[0]))
        return ls_expanded(self, all[always != 0 ? 1 : 2], common_dims(self, all, 3));
    return compute_broadcast(self, "where", all, 3);
}
