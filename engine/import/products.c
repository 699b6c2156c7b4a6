/* products.c: ONNX's matrix products, and attention. */
#include <ctype.h>

#include "import/operators.h"

/* As in NumPy, a vector is a matrix for the while. */
ls_term ls_product(ls_importer *self, ls_term a, ls_term b) {
    bool row = a.dims.rank == 1, column = b.dims.rank == 1;
    if (ls_last_size(a.dims) < 0) return ls_decline_mixing(self);
    if (a.dims.rank > 2 && b.dims.rank > 2) {
        a = ls_batch_axis(b.dims) < b.dims.rank - 2 ? ls_without_fixed_batch(self, a, b.dims) : a;
        b = ls_batch_axis(a.dims) < a.dims.rank - 2 ? ls_without_fixed_batch(self, b, a.dims) : b;
    }
    if (row) a = ls_reshaped(self, a, LS_DIMS(1, a.dims.at[0]));
    if (column) b = ls_reshaped(self, b, LS_DIMS(b.dims.at[0], 1));
    if (ls_batch_axis(a.dims) == a.dims.rank - 2 && ls_last_size(b.dims) < 0)
        return ls_decline_mixing(self);
    ls_term y = LS_COMPUTE(self, "matmul", NULL, a, b);
    if (row && y.kind) y = ls_reshaped(self, y, ls_without_axis(self, y.dims, y.dims.rank - 2));
    return column && y.kind ? ls_reshaped(self, y, ls_without_axis(self, y.dims, y.dims.rank - 1))
                            : y;
}

static ls_term matmul(ls_importer *self, ls_operands of) {
    return ls_product(self, of.in[0], of.in[1]);
}

static ls_term gemm(ls_importer *self, ls_operands of) {
    ls_term a = of.in[0], b = of.in[1];
    double alpha = ls_real_attribute(self, "alpha", 1), beta = ls_real_attribute(self, "beta", 1);
    if (ls_whole_attribute(self, "transA", 0)) a = ls_with_last_two_swapped(self, a);
    if (ls_whole_attribute(self, "transB", 0)) b = ls_with_last_two_swapped(self, b);
    bool interleaved = a.interleaved && of.in[2].dims.rank <= 1;
    ls_term y = ls_product(self, interleaved ? ls_term_of_value(self, a.value) : a, b);
    y = ls_curve(self, "scale", alpha, y);
    if (of.in[2].kind) y = ls_binary(self, "add", y, ls_curve(self, "scale", beta, of.in[2]));
    if (interleaved && y.kind) y.dims = LS_DIMS(a.dims.at[0], ls_last_size(y.dims));
    y.interleaved = interleaved;
    return y;
}

/* ---- Einsum ---- */

/* A term, with a letter for each axis. Those of "..." are digits, counted from the end. */
typedef struct {
    ls_term term;
    char axes[LS_MOST_DIMS + 1];
} labelled;

static void add_label(char *labels, ls_importer *self, int label) {
    size_t length = strlen(labels);
    if (length == LS_MOST_DIMS || strchr(labels, label))
        ls_decline(self, "has an equation with a diagonal, or with over %d axes", LS_MOST_DIMS);
    else
        labels[length] = (char)label;
}

/* Reads up to a comma, an arrow or the end. "..." stands for so many `others`. */
static void read_labels(char *labels, ls_importer *self, const char **text, int others) {
    for (; **text && !strchr(",-", **text); ++*text) {
        if (isalpha(**text)) add_label(labels, self, **text);
        if (strncmp(*text, "...", 3) != 0) continue;
        for (int i = others; i-- > 0;)
            add_label(labels, self, '0' + i);
    }
}

static int count_letters(const char *text) {
    int count = 0;
    for (; *text && !strchr(",-", *text); text++)
        count += isalpha(*text) != 0;
    return count;
}

/* Sums over the axes that are not among `order`, and puts the others in it. */
static labelled arranged(ls_importer *self, labelled x, const char *order) {
    labelled y = {0};
    char left[LS_MOST_DIMS + 1] = "";
    ls_dims summed = {0}, places = {0};
    for (int axis = 0; x.axes[axis]; axis++)
        if (strchr(order, x.axes[axis]))
            add_label(left, self, x.axes[axis]);
        else
            summed.at[summed.rank++] = axis;
    for (; *order; order++) {
        if (!strchr(left, *order) || strchr(y.axes, *order)) continue;
        y.axes[places.rank] = *order;
        places.at[places.rank++] = strchr(left, *order) - left;
    }
    y.term = ls_transposed(self, ls_reduced(self, "sum", x.term, summed, false), places);
    return y;
}

/* Adds the labels of `x` that `other` has or lacks, and `kept` has or lacks. The batch goes first,
 * so that their axes can become one. */
static void select_labels(char *labels, ls_importer *self, const labelled *x, const char *other,
                          bool in_other, const char *kept, bool in_kept) {
    for (int batch = 1; batch >= 0; batch--)
        for (int axis = 0; x->axes[axis]; axis++)
            if ((x->term.dims.at[axis] < 0) == batch && !strchr(other, x->axes[axis]) != in_other &&
                !strchr(kept, x->axes[axis]) != in_kept)
                add_label(labels, self, x->axes[axis]);
}

/* `x` has `shared` axes, then `rows` that become one, and then those that become another. */
static ls_term as_matrices(ls_importer *self, ls_term x, int shared, int rows) {
    ls_dims dims = ls_with_sizes(self, (ls_dims){0}, x.dims, 0, shared);
    dims = ls_with_size(self, dims, ls_merged_size(x.dims, shared, shared + rows));
    return ls_reshaped(
        self, x, ls_with_size(self, dims, ls_merged_size(x.dims, shared + rows, x.dims.rank)));
}

static labelled contracted(ls_importer *self, labelled a, labelled b, const char *kept) {
    char shared[LS_MOST_DIMS + 1] = "", inner[LS_MOST_DIMS + 1] = "", rows[LS_MOST_DIMS + 1] = "",
                               columns[LS_MOST_DIMS + 1] = "";
    select_labels(shared, self, &a, b.axes, true, kept, true);
    select_labels(inner, self, &a, b.axes, true, kept, false);
    select_labels(rows, self, &a, b.axes, false, kept, true);
    select_labels(columns, self, &b, a.axes, false, kept, true);
    int both = (int)strlen(shared), row_count = (int)strlen(rows), inner_count = (int)strlen(inner);
    ls_term left = arranged(self, a, ls_phrase_of("%s%s%s", shared, rows, inner).text).term;
    ls_term right = arranged(self, b, ls_phrase_of("%s%s%s", shared, inner, columns).text).term;
    ls_term first = as_matrices(self, left, both, row_count);
    labelled y = {.term = ls_product(self, first, as_matrices(self, right, both, inner_count))};
    ls_dims dims = ls_with_sizes(self, (ls_dims){0}, y.term.dims, 0, both);
    dims = ls_with_sizes(self, dims, left.dims, both, both + row_count);
    dims = ls_with_sizes(self, dims, right.dims, both + inner_count, right.dims.rank);
    y.term = ls_reshaped(self, y.term, dims);
    if (y.term.kind) ls_append(y.axes, sizeof y.axes, "%s%s%s", shared, rows, columns);
    return y;
}

static ls_term einsum(ls_importer *self, ls_operands of) {
    const ls_file_attribute *equation = ls_attribute_called(self, "equation");
    const char *text = equation && equation->text ? equation->text : "";
    labelled factors[2] = {0};
    char result[LS_MOST_DIMS + 1] = "";
    int others = 0;
    for (int k = 0; k < of.count; k++, text += *text == ',') {
        int own = of.in[k].dims.rank - count_letters(text);
        others = (int)ls_max(others, own);
        factors[k].term = of.in[k];
        read_labels(factors[k].axes, self, &text, own);
        if ((int)strlen(factors[k].axes) != of.in[k].dims.rank)
            return ls_decline(self, "has an equation that does not fit %s",
                              ls_dims_text(of.in[k].dims).text);
    }
    bool explicit = !strncmp(text, "->", 2);
    text = explicit ? text + 2 : "...";
    read_labels(result, self, &text, others);
    for (int letter = 'A'; !explicit && letter <= 'z'; letter++)
        if (!strchr(factors[0].axes, letter) != !strchr(factors[1].axes, letter))
            add_label(result, self, letter);
    if (ls_failed(self)) return (ls_term){0};
    labelled y = of.count == 2 ? contracted(self, factors[0], factors[1], result) : factors[0];
    y = arranged(self, y, result);
    return strcmp(y.axes, result) ? ls_decline(self, "has a result with an axis that no input has")
                                  : y.term;
}

/* ---- Attention, which is one operator from opset 23 on ---- */

/* As [batch, heads, tokens, width]. */
static ls_term by_head(ls_importer *self, ls_term x, int64_t heads) {
    const int64_t *size = x.dims.at;
    if (x.dims.rank == 3 && heads > 0 && size[2] > 0)
        x = ls_transposed(self,
                          ls_reshaped(self, x, LS_DIMS(size[0], size[1], heads, size[2] / heads)),
                          LS_DIMS(0, 2, 1, 3));
    if (x.dims.rank == 4 && ls_batch_axis(x.dims) <= 0 && ls_count_of(x)) return x;
    return LS_DECLINE_SHAPES(self, "cannot find heads in %s", ls_dims_text(x.dims).text);
}

/* Several heads of queries may share one of keys and values. */
static ls_term for_each_head(ls_importer *self, ls_term x, int64_t heads) {
    ls_list places = {0};
    if (x.dims.at[1] == heads || !LS_SCRATCH(places.at, heads, self)) return x;
    for (; places.count < heads; places.count++)
        places.at[places.count] = places.count * x.dims.at[1] / heads;
    return ls_taken(self, x, 1, places);
}

/* What is added to the scores. */
static ls_term as_offsets(ls_importer *self, ls_term mask) {
    ls_term zero = ls_scalar(self, 0);
    if (mask.type != LS_TRUTHS) return mask.kind ? mask : zero;
    return ls_where_true(self, mask, zero, ls_scalar(self, -INFINITY));
}

static ls_term attention(ls_importer *self, ls_operands of) {
    int64_t query_heads = ls_whole_attribute(self, "q_num_heads", 0),
            key_heads = ls_whole_attribute(self, "kv_num_heads", 0);
    ls_term q = by_head(self, of.in[0], query_heads), k = by_head(self, of.in[1], key_heads);
    ls_term v = by_head(self, of.in[2], key_heads), mask = as_offsets(self, of.in[3]);
    const int64_t *size = q.dims.at;
    double scale = ls_real_attribute(self, "scale", 1 / sqrt((double)size[3])),
           cap = ls_real_attribute(self, "softcap", 0);
    ls_attribute_called(self, "qk_matmul_output_mode");
    ls_term y = ls_curve(self, "scale", scale, q);
    y = ls_product(self, y, ls_with_last_two_swapped(self, for_each_head(self, k, size[1])));
    if (cap > 0)
        y = ls_curve(self, "scale", cap,
                     ls_curve(self, "tanh", 0, ls_curve(self, "scale", 1 / cap, y)));
    if (ls_whole_attribute(self, "is_causal", 0))
        mask = ls_where_true(self, ls_triangle(self, size[2], k.dims.at[2], 0), mask,
                             ls_scalar(self, -INFINITY));
    y = LS_COMPUTE(self, "softmax", NULL, ls_binary(self, "add", y, mask));
    y = ls_product(self, y, for_each_head(self, v, size[1]));
    if (mask.dims.rank) y = ls_binary(self, "mul", y, ls_shows_any(self, mask, mask.dims.rank - 1));
    if (of.in[0].dims.rank == 4) return y;
    return ls_reshaped(self, ls_transposed(self, y, LS_DIMS(0, 2, 1, 3)),
                       LS_DIMS(size[0], size[2], ls_times(size[1], ls_last_size(v.dims))));
}

const ls_operator ls_product_operators[] = {
    {LS_OPERATOR("Attention", attention, 3, 4)},
    {LS_OPERATOR("Einsum", einsum, 1, 2)},
    {LS_OPERATOR("Gemm", gemm, 2, 3)},
    {LS_OPERATOR("MatMul", matmul, 2, 2)},
    {0},
};
