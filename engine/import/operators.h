/* operators.h: the row that says how an ONNX operator is imported. */
#ifndef LS_IMPORT_OPERATORS_H
#define LS_IMPORT_OPERATORS_H

#include "import/importer.h"

typedef struct ls_operator ls_operator;

/* The node's inputs. Those that it may have and lacks are there too, and absent. */
typedef struct {
    const ls_term *in;
    int count;
    const ls_operator *row;
} ls_operands;

struct ls_operator {
    const char *type; /* NULL ends a list */
    ls_term (*read)(ls_importer *self, ls_operands of);
    int least_inputs, most_inputs;
    const char *op;             /* for rows that share a function: the graph's op, */
    double (*function)(double); /* or one of C's, */
    bool reversed, negated;     /* and how it is applied */
    bool only_known;            /* it folds shapes and constants, and cannot be trained through */
    bool only_shape;            /* it reads no values of its last input */
    bool spreads;               /* it gives a sequence, with a term for each output */
};

#define LS_OPERATOR(type_, read_, least, most) \
    .type = (type_), .read = (read_), .least_inputs = (least), .most_inputs = (most)

extern const ls_operator ls_arithmetic_operators[], ls_shaping_operators[], ls_slicing_operators[],
    ls_indexing_operators[], ls_reducing_operators[], ls_product_operators[], ls_window_operators[],
    ls_norm_operators[], ls_resizing_operators[], ls_random_operators[], ls_control_operators[];

/* Counts through all of them from 0, and gives NULL at the end. */
const ls_operator *ls_operator_at(int index);
/* NULL for one that cannot be imported. */
const ls_operator *ls_operator_called(const char *type);

/* ---- What one family takes from another ---- */

/* reducing.c. `op` is sum, mean or amax. */
ls_term ls_reduced(ls_importer *self, const char *op, ls_term x, ls_dims axes, bool keep);
/* Whether a line of scores has one that no mask has made minus infinity, which is finite here. */
ls_term ls_shows_any(ls_importer *self, ls_term scores, int64_t axis);
/* The axes from `first` on. */
ls_dims ls_axes_from(int first, int rank);

/* products.c */
ls_term ls_product(ls_importer *self, ls_term a, ls_term b);

/* shaping.c: the size that the axes from `first` up to `end` have as one. */
int64_t ls_merged_size(ls_dims dims, int first, int end);

/* True on and below a diagonal, which starts in that column. */
ls_term ls_triangle(ls_importer *self, int64_t rows, int64_t columns, double diagonal);

/* nodes.c */
void ls_import_nodes(ls_importer *self, const ls_file_graph *graph);
/* The term that a name stands for, which is refused if it has none. */
ls_term ls_term_called(ls_importer *self, int name);

#endif
