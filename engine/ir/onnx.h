/* onnx.h: builds an ONNX model in memory.
 *
 * Values go by name. So that calls can be nested, those that add something return no status: the
 * model keeps its first failure, and ls_onnx_write returns it. Strings are not copied.
 */
#ifndef LS_IR_ONNX_H
#define LS_IR_ONNX_H

#include "base/pool.h"
#include "ir/dims.h"

/* A protocol buffer ends at 2 GiB; this leaves room for the graph. */
#define LS_ONNX_MOST_WEIGHT_BYTES (2 * LS_GIB - 64 * LS_MIB)
#define LS_ONNX_INPUT "input"

enum { LS_ONNX_OPSET = 13 };

typedef struct ls_onnx ls_onnx;

typedef struct {
    const char *name;
    enum { LS_ONNX_INT, LS_ONNX_FLOAT, LS_ONNX_INTS, LS_ONNX_TEXT } type;
    int64_t integer;
    float real;
    ls_dims ints;
    const char *text;
} ls_onnx_attribute;

static inline ls_onnx_attribute ls_onnx_int(const char *name, int64_t integer) {
    return (ls_onnx_attribute){name, LS_ONNX_INT, .integer = integer};
}

static inline ls_onnx_attribute ls_onnx_float(const char *name, float real) {
    return (ls_onnx_attribute){name, LS_ONNX_FLOAT, .real = real};
}

static inline ls_onnx_attribute ls_onnx_ints(const char *name, ls_dims ints) {
    return (ls_onnx_attribute){name, LS_ONNX_INTS, .ints = ints};
}

static inline ls_onnx_attribute ls_onnx_text(const char *name, const char *text) {
    return (ls_onnx_attribute){name, LS_ONNX_TEXT, .text = text};
}

/* Its lists end at the first NULL. */
typedef struct {
    const char *type;
    const char *inputs[4];
    lockstep_strings many; /* inputs, in place of those */
    ls_onnx_attribute attributes[6];
    const char *output; /* or NULL, for a name made from the layer's */
} ls_onnx_operator;

/* The model belongs to `pool`. */
int ls_onnx_begin(ls_onnx **model, ls_pool *pool, ls_error *err);
/* What is added next is named after this layer. */
void ls_onnx_enter(ls_onnx *model, const char *layer);

/* ---- Each of these returns the name of its value ---- */

const char *ls_onnx_apply(ls_onnx *model, ls_onnx_operator operation);
/* An operator with inputs and no attributes. */
#define LS_ONNX(model, type_, ...) \
    ls_onnx_apply(model, (ls_onnx_operator){.type = (type_), .inputs = {__VA_ARGS__}})

/* A NULL `name` is made up. This one alone does not copy its data. */
const char *ls_onnx_floats(ls_onnx *model, const char *name, const float *values, ls_dims shape);
const char *ls_onnx_filled(ls_onnx *model, ls_dims shape, float value);
const char *ls_onnx_scalar(ls_onnx *model, float value);
const char *ls_onnx_integers(ls_onnx *model, const int64_t *values, ls_dims shape);
const char *ls_onnx_list(ls_onnx *model, ls_dims values);

/* The same list, with the size that the input's batch has when the model runs. */
const char *ls_onnx_shape(ls_onnx *model, ls_dims dims);
/* To LS_F32, or for LS_I32 to ONNX's usual int64. */
const char *ls_onnx_cast(ls_onnx *model, const char *x, ls_dtype dtype);
const char *ls_onnx_transpose(ls_onnx *model, const char *x, ls_dims order);
const char *ls_onnx_slice(ls_onnx *model, const char *x, int64_t axis, ls_span span, int64_t step);
const char *ls_onnx_gather(ls_onnx *model, const char *x, int64_t axis, const char *indices);
const char *ls_onnx_reduce(ls_onnx *model, const char *type, const char *x, ls_dims axes,
                           bool keep_axes);

/* ---- The model as a whole ---- */

/* An axis of size 0 is a sequence of any length. */
void ls_onnx_input(ls_onnx *model, ls_dtype dtype, ls_dims dims, const char *meaning);
void ls_onnx_output(ls_onnx *model, const char *name, ls_dims dims, const char *meaning);
/* Copies `value`. */
void ls_onnx_metadata(ls_onnx *model, const char *key, const char *value);

typedef int ls_onnx_sink(void *context, const void *bytes, int64_t size, ls_error *err);
int ls_onnx_write(ls_onnx *model, ls_onnx_sink *sink, void *context, ls_error *err);

#endif
