/* onnx.h: builds an ONNX model in memory, and writes it.
 *
 * Values go by name. So that calls can be nested, those that add something return no status: the
 * model keeps its first failure, and ls_onnx_write returns it. Strings and data are not copied.
 */
#ifndef LS_EXPORT_ONNX_H
#define LS_EXPORT_ONNX_H

#include "export/model_file.h"

/* A protocol buffer ends at 2 GiB; this leaves room for the graph. */
#define LS_ONNX_MOST_WEIGHT_BYTES (2 * LS_GIB - 64 * LS_MIB)

enum { LS_ONNX_OPSET = 13, LS_ONNX_MOST_AXES = 4 };

typedef struct ls_onnx ls_onnx;

typedef struct {
    int count;
    int64_t items[LS_ONNX_MOST_AXES];
} ls_onnx_ints;

typedef struct {
    const char *name;
    enum { LS_ONNX_INT, LS_ONNX_FLOAT, LS_ONNX_INTS } type;
    int64_t integer;
    float real;
    ls_onnx_ints ints;
} ls_onnx_attribute;

/* Its lists end at the first NULL. */
typedef struct {
    const char *type;
    const char *inputs[8];
    ls_onnx_attribute attributes[6];
    const char *output; /* or NULL, for a name made from the layer's */
} ls_onnx_operator;

/* The model belongs to `pool`. */
int ls_onnx_begin(ls_onnx **model, ls_pool *pool, ls_error *err);
/* What is added next is named after this layer. */
void ls_onnx_enter(ls_onnx *model, const char *layer);

/* Each returns the name of its value. A NULL `name` is made up. The last two copy their data. */
const char *ls_onnx_apply(ls_onnx *model, ls_onnx_operator operation);
const char *ls_onnx_floats(ls_onnx *model, const char *name, const float *values,
                           ls_onnx_ints shape);
const char *ls_onnx_scalar(ls_onnx *model, float value);
const char *ls_onnx_list(ls_onnx *model, ls_onnx_ints values);

/* Floats whose first axis is the batch, of any size; `shape` gives the others. */
void ls_onnx_input(ls_onnx *model, const char *name, ls_onnx_ints shape, const char *meaning);
void ls_onnx_output(ls_onnx *model, const char *name, ls_onnx_ints shape, const char *meaning);
/* Copies `value`. */
void ls_onnx_metadata(ls_onnx *model, const char *key, const char *value);

int ls_onnx_write(ls_onnx *model, ls_model_file *out, ls_error *err);

#endif
