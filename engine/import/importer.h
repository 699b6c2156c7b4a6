/* importer.h: the values of an ONNX graph while it is imported, and what its operators are made of.
 *
 * What is known before any sample is seen, such as shapes and masks, is worked out here. The rest
 * becomes nodes of the graph. Each function below does whichever its operands call for.
 *
 * So that calls can be nested, none returns a status. The graph keeps the first failure, after
 * which they give absent terms.
 */
#ifndef LS_IMPORT_IMPORTER_H
#define LS_IMPORT_IMPORTER_H

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/document.h"
#include "ops/ops.h"

typedef enum {
    LS_ABSENT,
    LS_KNOWN,
    LS_STORED,   /* a weight or a buffer */
    LS_COMPUTED, /* by the graph */
    LS_SEQUENCE,
    LS_NOISE,       /* uniform random numbers */
    LS_RANDOM_MASK, /* random zeros and ones, times a factor */
} ls_term_kind;

/* Known numbers are worked out twice, for batches of two large prime sizes. So any arithmetic may
 * be done on a shape, and the two results tell whether it is a constant or a multiple of N. */
enum { LS_LANES = 2 };
static const double ls_lane_batches[LS_LANES] = {1000003, 2000003};
/* Likewise Range(N) is followed for one sample of each, as long as only indices are made of it. */
static const double ls_lane_samples[LS_LANES] = {100003, 300007};

typedef struct ls_term {
    ls_term_kind kind;
    ls_number_kind type;
    ls_dims dims;
    /* Known: the numbers of one sample, or just one if `uniform`. Lanes that agree are one array.
     */
    const double *lanes[LS_LANES];
    bool uniform;
    ls_file_tensor *tensor; /* stored */
    int value;              /* computed */
    /* Its rows are tokens and samples, with the samples running faster, as no graph can have them.
     * `value` still has an axis for each. */
    bool interleaved;
    const struct ls_term *items; /* a sequence has dims.at[0] of them */
    struct {
        double least, width; /* of noise */
        double kept, factor; /* of a mask: the share of ones */
        bool *used;
    } random;
} ls_term;

enum { LS_MOST_KNOWN = 1 << 22, LS_MOST_LARGE_CONSTANTS = 1 << 13 };

typedef struct {
    ls_document *document;
    ls_graph *graph;
    ls_pool pool;
    ls_term *terms;      /* by name */
    ls_file_node *node;  /* that is being read */
    int64_t fixed_batch; /* 0 if the file takes any */
    int64_t known_count; /* of numbers so far */
    int *large_constants, large_constant_count;
    bool for_tiles;      /* the graph should name no sizes that it can do without */
    bool guesses_pads;   /* and nor should a pad that may be for a skip */
    bool pinned;         /* it should take no others than its own */
    bool shapes_differ;  /* that is why it failed */
    ls_graph made, live; /* the second is the first without what patterns replaced */
} ls_importer;

static inline bool ls_failed(const ls_importer *self) {
    return self->graph->status;
}

/* ---- import.c ---- */

/* Makes `live`, for an importer that has its document and its wishes. Free its pool after. */
int ls_run_importer(ls_importer *self, ls_dims input, ls_error *err);

/* ---- sizing.c ---- */

/* Whether the graph that it has made is the file's at every size that its ops take. */
bool ls_holds_at_other_sizes(ls_importer *self);

/* ---- terms.c ---- */

/* Refuses the node: "node NAME (TYPE) ...". */
ls_term ls_decline(ls_importer *self, const char *format, ...) LS_PRINTF(2);
ls_term ls_decline_mixing(ls_importer *self);
/* For shapes that do not go together, which a fixed batch may be the cause of. */
#define LS_DECLINE_SHAPES(self, ...) \
    ((self)->shapes_differ |= !ls_failed(self), ls_decline(self, __VA_ARGS__))
/* Counts so many things of that size against the limits, which bound time as well as memory. */
bool ls_afford(ls_importer *self, int64_t count, int64_t size);
/* Zeroed memory for the import's duration, or NULL after a failure. */
void *ls_scratch(ls_importer *self, int64_t count, int64_t size);
#define LS_SCRATCH(pointer, count, self) \
    ((pointer) = ls_scratch(self, count, LS_SIZEOF(*(pointer))))

static inline int64_t ls_count_of(ls_term x) {
    return ls_element_count(x.dims, 1);
}

static inline double ls_number_at(const ls_term *x, int lane, int64_t i) {
    return x->lanes[lane][x->uniform ? 0 : i];
}

static inline bool ls_follows_batch(const ls_term *x) {
    return x->lanes[0] != x->lanes[1];
}

/* A known term whose `lanes` are for the caller to fill. Gives how many differ, or 0 on failure. */
int ls_new_known(ls_term *made, double *lanes[LS_LANES], ls_importer *self, ls_number_kind type,
                 ls_dims dims, bool follows_batch);
/* Call it once they are filled. */
ls_term ls_settled(ls_term x);
ls_term ls_filled(ls_importer *self, ls_number_kind type, ls_dims dims, double number);
ls_term ls_scalar(ls_importer *self, double number);
/* A list of sizes, with the batch in it. */
ls_term ls_sizes_as_term(ls_importer *self, ls_dims sizes);
/* Whether all its values are one number, whatever the batch. */
bool ls_is_filled_with(double *number, ls_term x);

ls_term ls_term_of_tensor(ls_importer *self, ls_file_tensor *tensor);
ls_term ls_term_of_value(const ls_importer *self, int value);
/* Makes a constant or a parameter of it if need be. 0 for an absent one. */
int ls_value_of(ls_importer *self, ls_term x);
int ls_add_stored(ls_importer *self, ls_file_tensor *tensor, ls_parameter_kind kind);

/* ---- arguments.c: a node's attributes, and its inputs that must be known ---- */

typedef struct {
    int64_t *at;
    int64_t count;
} ls_list;

const ls_file_attribute *ls_attribute_called(ls_importer *self, const char *name);
double ls_real_attribute(ls_importer *self, const char *name, double fallback);
int64_t ls_whole_attribute(ls_importer *self, const char *name, int64_t fallback);
/* Its place among `words`, which end with NULL. The first is the default. */
int ls_choice_attribute(ls_importer *self, const char *name, const char *const *words);
#define LS_CHOICE(self, name, ...) \
    ls_choice_attribute(self, name, (const char *const[]){__VA_ARGS__, NULL})
/* As a known term, which is absent if the node has none. */
ls_term ls_list_attribute(ls_importer *self, const char *name);

/* `what` is for messages. An absent term stays so, and gives an empty list or the fallback. */
ls_term ls_known(ls_importer *self, ls_term x, const char *what);
double ls_number_of(ls_importer *self, ls_term x, const char *what, double fallback);
ls_list ls_list_of(ls_importer *self, ls_term x, const char *what);
/* Those of a shape. A -1 becomes 1, and is `inferred`; if that is NULL, it is refused. */
ls_dims ls_sizes_of(ls_importer *self, ls_term x, int *inferred);
/* These count from the start, and give 0 or nothing on failure. */
int ls_axis_of(ls_importer *self, int64_t axis, int rank);
ls_dims ls_axes_of(ls_importer *self, ls_term x, int rank);

static inline bool ls_lists(ls_dims axes, int64_t axis) {
    for (int i = 0; i < axes.rank; i++)
        if (axes.at[i] == axis) return true;
    return false;
}

/* ---- computing.c: the graph's ops, by their names in docs/graphs.md ---- */

/* One of an op's attributes. */
typedef struct {
    const char *name;
    double number;
    ls_dims list;
} ls_option;
#define LS_OPTIONS(...) ((const ls_option[]){__VA_ARGS__, {0}})

int ls_emit_op(ls_importer *self, const char *name, const ls_option *options, const int *inputs,
               int count);
ls_term ls_compute(ls_importer *self, const char *op, const ls_option *options,
                   const ls_term *inputs, int count);
#define LS_COMPUTE(self, op, options, ...)                        \
    ls_compute(self, op, options, (const ls_term[]){__VA_ARGS__}, \
               LS_COUNT(((ls_term[]){__VA_ARGS__})))

/* These work on known terms too. `k` is the curve's constant, if it has one. */
ls_term ls_curve(ls_importer *self, const char *name, double k, ls_term x);
ls_term ls_binary(ls_importer *self, const char *name, ls_term a, ls_term b);
ls_term ls_where_true(ls_importer *self, ls_term condition, ls_term yes, ls_term no);
/* With a number in the place of `b`. */
ls_term ls_with_number(ls_importer *self, const char *op, ls_term a, double b);

/* Applies a function to up to three known terms, which are broadcast. */
typedef double ls_folder(const double *operands, const void *context);
ls_term ls_fold(ls_importer *self, ls_number_kind type, ls_folder *function, const void *context,
                const ls_term *operands, int count);

/* ---- moves.c ---- */

ls_term ls_reshaped(ls_importer *self, ls_term x, ls_dims dims);
ls_term ls_transposed(ls_importer *self, ls_term x, ls_dims order);
ls_term ls_with_last_two_swapped(ls_importer *self, ls_term x);
ls_term ls_expanded(ls_importer *self, ls_term x, ls_dims dims);
/* Picks `places` along an axis. */
ls_term ls_taken(ls_importer *self, ls_term x, int axis, ls_list places);
ls_term ls_sliced(ls_importer *self, ls_term x, int axis, int64_t first, int64_t count,
                  int64_t step);
ls_term ls_joined(ls_importer *self, const ls_term *parts, int count, int axis);
/* With `before` and `after` more places that hold `number`. */
ls_term ls_padded(ls_importer *self, ls_term x, int axis, int64_t before, int64_t after,
                  double number);

ls_dims ls_broadcast_dims(ls_importer *self, ls_dims one, ls_dims other);
/* These refuse what a graph cannot have. */
ls_dims ls_with_size(ls_importer *self, ls_dims dims, int64_t size);
ls_dims ls_with_sizes(ls_importer *self, ls_dims dims, ls_dims from, int first, int end);
/* `dims`, with the sizes of `middle` in the place of those from `first` up to `end`. */
ls_dims ls_replacing_axes(ls_importer *self, ls_dims dims, int first, int end, ls_dims middle);
ls_dims ls_without_axis(ls_importer *self, ls_dims dims, int axis);

/* ---- resizing.c ---- */

/* If ONNX's `pads` centre x in the size of another tensor, it may be padded to that; else absent.
 */
ls_term ls_padded_to_match(ls_importer *self, ls_term x, ls_list pads);

/* ---- fixed_batch.c ---- */

/* Where a fixed batch was written out for a term that meets one of `dims`, takes it out again. */
ls_term ls_without_fixed_batch(ls_importer *self, ls_term x, ls_dims dims);

/* ---- patterns.c ---- */

/* The value, or that of one op in the place of the pieces that it was made from. */
int ls_recognize(ls_importer *self, int value);

/* ---- random.c ---- */

static inline bool ls_is_random(ls_term x) {
    return x.kind == LS_NOISE || x.kind == LS_RANDOM_MASK;
}

/* A binary op with noise or a mask on one side. */
ls_term ls_with_random(ls_importer *self, const char *op, ls_term a, ls_term b);
ls_term ls_floor_of_noise(ls_importer *self, ls_term noise);
ls_term ls_decline_random(ls_importer *self);

#endif
