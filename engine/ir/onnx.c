#include "ir/onnx.h"

#include <onnx.pb-c.h>
#include <string.h>

enum { IR_VERSION = 7 }; /* the one that came with this opset */

struct ls_onnx {
    Onnx__ModelProto model;
    Onnx__GraphProto graph;
    Onnx__OperatorSetIdProto opset, *opsets[1];
    ls_pool *pool;
    const char *layer;
    int names_made;
    ls_error failure;
};

/* protobuf-c's messages have no const pointers, although packing one changes nothing. */
#define TEXT(string) ((char *)(string))

/* Adds `item` to a repeated field of pointers. */
#define APPEND(onnx, message, field, item)                                                        \
    do {                                                                                          \
        void *grown = ls_pool_grow((onnx)->pool, (message)->field, (int64_t)(message)->n_##field, \
                                   LS_SIZEOF(void *), &(onnx)->failure);                          \
        if (grown) (message)->field = grown;                                                      \
        if (grown) (message)->field[(message)->n_##field++] = (item);                             \
    } while (0)

/* A copy of `bytes`, or NULL if the model has failed. */
static void *keep(ls_onnx *onnx, const void *bytes, size_t size) {
    void *copy =
        onnx->failure.status ? NULL : ls_pool_take(onnx->pool, 1, (int64_t)size, &onnx->failure);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

#define KEEP(onnx, value) keep(onnx, &(value), sizeof(value))

static const char *make_name(ls_onnx *onnx, const char *kind) {
    const char *name = ls_pool_print(onnx->pool, &onnx->failure, "/%s/%s_%d", onnx->layer, kind,
                                     onnx->names_made++);
    return name ? name : "";
}

int ls_onnx_begin(ls_onnx **model, ls_pool *pool, ls_error *err) {
    LS_TRY(LS_NEW(*model, 1, pool, err));
    ls_onnx *onnx = *model;
    *onnx = (ls_onnx){ONNX__MODEL_PROTO__INIT,
                      ONNX__GRAPH_PROTO__INIT,
                      ONNX__OPERATOR_SET_ID_PROTO__INIT,
                      {&onnx->opset},
                      pool,
                      .layer = ""};
    onnx->opset.domain = TEXT("");
    onnx->opset.has_version = true;
    onnx->opset.version = LS_ONNX_OPSET;
    onnx->graph.name = TEXT("lockstep");
    onnx->model.has_ir_version = true;
    onnx->model.ir_version = IR_VERSION;
    onnx->model.n_opset_import = 1;
    onnx->model.opset_import = onnx->opsets;
    onnx->model.producer_name = TEXT("lockstep");
    onnx->model.producer_version = TEXT(LOCKSTEP_VERSION);
    onnx->model.graph = &onnx->graph;
    return 0;
}

void ls_onnx_enter(ls_onnx *model, const char *layer) {
    model->layer = layer;
}

static Onnx__AttributeProto *make_attribute(ls_onnx *onnx, const ls_onnx_attribute *given) {
    static const Onnx__AttributeProto__AttributeType types[] = {
        [LS_ONNX_INT] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT,
        [LS_ONNX_FLOAT] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT,
        [LS_ONNX_INTS] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS,
        [LS_ONNX_TEXT] = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING,
    };
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.name = TEXT(given->name);
    attribute.has_type = true;
    attribute.type = types[given->type];
    attribute.has_i = given->type == LS_ONNX_INT;
    attribute.i = given->integer;
    attribute.has_f = given->type == LS_ONNX_FLOAT;
    attribute.f = given->real;
    attribute.n_ints = (size_t)given->ints.rank;
    attribute.ints = KEEP(onnx, given->ints.at);
    attribute.has_s = given->type == LS_ONNX_TEXT;
    if (attribute.has_s)
        attribute.s = (ProtobufCBinaryData){strlen(given->text), (uint8_t *)given->text};
    return KEEP(onnx, attribute);
}

const char *ls_onnx_apply(ls_onnx *model, ls_onnx_operator operation) {
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    node.op_type = TEXT(operation.type);
    node.name = TEXT(make_name(model, operation.type));
    const char *output = operation.output ? operation.output : node.name;
    APPEND(model, &node, output, TEXT(output));
    for (int i = 0; i < LS_COUNT(operation.inputs) && operation.inputs[i]; i++)
        APPEND(model, &node, input, TEXT(operation.inputs[i]));
    for (int i = 0; i < operation.many.count; i++)
        APPEND(model, &node, input, TEXT(operation.many.items[i]));
    for (int i = 0; i < LS_COUNT(operation.attributes) && operation.attributes[i].name; i++)
        APPEND(model, &node, attribute, make_attribute(model, &operation.attributes[i]));
    APPEND(model, &model->graph, node, KEEP(model, node));
    return output;
}

static Onnx__TensorProto__DataType type_of(ls_dtype dtype) {
    return dtype == LS_I32 ? ONNX__TENSOR_PROTO__DATA_TYPE__INT64
                           : ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
}

/* `data` is little-endian, as the hosts that Lockstep runs on are. */
static const char *add_tensor(ls_onnx *onnx, const char *name, ls_dtype dtype, const void *data,
                              ls_dims shape) {
    size_t bytes =
        (dtype == LS_I32 ? sizeof(int64_t) : sizeof(float)) * (size_t)ls_element_count(shape, 1);
    Onnx__TensorProto tensor = ONNX__TENSOR_PROTO__INIT;
    tensor.name = TEXT(name ? name : make_name(onnx, "Constant"));
    tensor.n_dims = (size_t)shape.rank;
    tensor.dims = KEEP(onnx, shape.at);
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = type_of(dtype);
    tensor.raw_data = (ProtobufCBinaryData){bytes, (uint8_t *)data};
    APPEND(onnx, &onnx->graph, initializer, KEEP(onnx, tensor));
    return tensor.name;
}

const char *ls_onnx_floats(ls_onnx *model, const char *name, const float *values, ls_dims shape) {
    return add_tensor(model, name, LS_F32, values, shape);
}

const char *ls_onnx_filled(ls_onnx *model, ls_dims shape, float value) {
    int64_t count = ls_element_count(shape, 1);
    float *values = ls_pool_take(model->pool, count, sizeof value, &model->failure);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = value;
    return ls_onnx_floats(model, NULL, values, shape);
}

const char *ls_onnx_scalar(ls_onnx *model, float value) {
    return ls_onnx_filled(model, (ls_dims){0}, value);
}

const char *ls_onnx_integers(ls_onnx *model, const int64_t *values, ls_dims shape) {
    return add_tensor(model, NULL, LS_I32,
                      keep(model, values, (size_t)ls_element_count(shape, 1) * sizeof *values),
                      shape);
}

const char *ls_onnx_list(ls_onnx *model, ls_dims values) {
    return ls_onnx_integers(model, values.at, LS_DIMS(values.rank));
}

/* ---- Operators that many ops need ---- */

const char *ls_onnx_shape(ls_onnx *model, ls_dims dims) {
    int axis = ls_batch_axis(dims);
    if (axis < 0) return ls_onnx_list(model, dims);
    ls_dims per_sample = ls_repeated(dims.rank, 0);
    per_sample.at[axis] = -dims.at[axis];
    dims.at[axis] = 0;
    const char *batch =
        ls_onnx_slice(model, LS_ONNX(model, "Shape", LS_ONNX_INPUT), 0, (ls_span){0, 1}, 1);
    batch = LS_ONNX(model, "Mul", batch, ls_onnx_list(model, per_sample));
    return LS_ONNX(model, "Add", batch, ls_onnx_list(model, dims));
}

const char *ls_onnx_cast(ls_onnx *model, const char *x, ls_dtype dtype) {
    return ls_onnx_apply(
        model, (ls_onnx_operator){"Cast", {x}, .attributes = {ls_onnx_int("to", type_of(dtype))}});
}

/* onnxruntime 1.19 takes one that moves nothing, before a Gemm, for one that does. */
const char *ls_onnx_transpose(ls_onnx *model, const char *x, ls_dims order) {
    if (ls_same_dims(order, ls_plain_order(order.rank))) return x;
    return ls_onnx_apply(
        model, (ls_onnx_operator){"Transpose", {x}, .attributes = {ls_onnx_ints("perm", order)}});
}

const char *ls_onnx_slice(ls_onnx *model, const char *x, int64_t axis, ls_span span, int64_t step) {
    const int64_t numbers[] = {span.first, span.end, axis, step};
    const char *inputs[1 + LS_COUNT(numbers)] = {x};
    for (int i = 0; i < LS_COUNT(numbers); i++)
        inputs[1 + i] = ls_onnx_list(model, LS_DIMS(numbers[i]));
    return ls_onnx_apply(model, (ls_onnx_operator){"Slice", .many = {inputs, LS_COUNT(inputs)}});
}

const char *ls_onnx_gather(ls_onnx *model, const char *x, int64_t axis, const char *indices) {
    return ls_onnx_apply(
        model,
        (ls_onnx_operator){"Gather", {x, indices}, .attributes = {ls_onnx_int("axis", axis)}});
}

/* In this opset only a sum has its axes as an input. */
const char *ls_onnx_reduce(ls_onnx *model, const char *type, const char *x, ls_dims axes,
                           bool keep_axes) {
    ls_onnx_operator operation = {type, {x}, .attributes = {ls_onnx_int("keepdims", keep_axes)}};
    if (!strcmp(type, "ReduceSum"))
        operation.inputs[1] = ls_onnx_list(model, axes);
    else
        operation.attributes[1] = ls_onnx_ints("axes", axes);
    return ls_onnx_apply(model, operation);
}

/* ---- The model as a whole ---- */

static Onnx__ValueInfoProto *describe_value(ls_onnx *onnx, const char *name, ls_dtype dtype,
                                            ls_dims dims, const char *meaning) {
    Onnx__TensorShapeProto shape = ONNX__TENSOR_SHAPE_PROTO__INIT;
    for (const int64_t *size = dims.at; size < dims.at + dims.rank; size++) {
        Onnx__TensorShapeProto__Dimension axis = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        if (*size > 0) {
            axis.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            axis.dim_value = *size;
        } else if (*size >= LS_BATCH) {
            axis.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            axis.dim_param = TEXT(*size ? "batch" : "steps");
        }
        APPEND(onnx, &shape, dim, KEEP(onnx, axis));
    }
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = type_of(dtype);
    tensor.shape = KEEP(onnx, shape);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = KEEP(onnx, tensor);
    Onnx__ValueInfoProto value = ONNX__VALUE_INFO_PROTO__INIT;
    value.name = TEXT(name);
    value.doc_string = TEXT(meaning);
    value.type = KEEP(onnx, type);
    return KEEP(onnx, value);
}

void ls_onnx_input(ls_onnx *model, ls_dtype dtype, ls_dims dims, const char *meaning) {
    APPEND(model, &model->graph, input, describe_value(model, LS_ONNX_INPUT, dtype, dims, meaning));
}

void ls_onnx_output(ls_onnx *model, const char *name, ls_dims dims, const char *meaning) {
    APPEND(model, &model->graph, output, describe_value(model, name, LS_F32, dims, meaning));
}

void ls_onnx_metadata(ls_onnx *model, const char *key, const char *value) {
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = TEXT(key);
    entry.value = keep(model, value, strlen(value) + 1);
    APPEND(model, &model->model, metadata_props, KEEP(model, entry));
}

typedef struct {
    ProtobufCBuffer base;
    ls_onnx_sink *sink;
    void *context;
    ls_error *failure;
} file_buffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    file_buffer *file = (file_buffer *)buffer;
    if (!file->failure->status)
        (void)file->sink(file->context, bytes, (int64_t)size, file->failure);
}

int ls_onnx_write(ls_onnx *model, ls_onnx_sink *sink, void *context, ls_error *err) {
    ls_error *failure = &model->failure;
    file_buffer file = {{append_to_file}, sink, context, failure};
    if (!failure->status) (void)onnx__model_proto__pack_to_buffer(&model->model, &file.base);
    if (failure->status) *err = *failure;
    return failure->status;
}
