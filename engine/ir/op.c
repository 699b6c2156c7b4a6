#include "ir/op.h"

void ls_default_attributes(void *attributes, const ls_op *op) {
    for (const ls_attribute *each = op->attributes; each && each->name; each++) {
        void *field = (char *)attributes + each->offset;
        if (each->type < LS_NUMBER_ATTRIBUTE) *(int64_t *)field = (int64_t)each->fallback;
        if (each->type == LS_NUMBER_ATTRIBUTE) *(float *)field = (float)each->fallback;
        if (each->type > LS_NUMBER_ATTRIBUTE) *(ls_dims *)field = (ls_dims){0};
    }
}

bool ls_is_default(const void *attributes, const ls_attribute *attribute) {
    const void *field = (const char *)attributes + attribute->offset;
    if (attribute->required) return false;
    if (attribute->type > LS_NUMBER_ATTRIBUTE) return !((const ls_dims *)field)->rank;
    return attribute->type == LS_NUMBER_ATTRIBUTE
               ? *(const float *)field == (float)attribute->fallback
               : *(const int64_t *)field == (int64_t)attribute->fallback;
}

ls_kernel_desc ls_describe(ls_site at, int part) {
    const ls_op_kernel *kernel = &at.node->op->kernel;
    ls_kernel_desc desc = {.kind = kernel->kind, .precision = at.graph->mode->precision};
    kernel->describe(&desc, at, part);
    return desc;
}

ls_dtype ls_dtype_of(const ls_graph *graph, ls_dims real) {
    return ls_is_batched(real) ? ls_activation_dtype(graph->mode->precision) : LS_F32;
}

int64_t ls_output_bytes(ls_site at, int k) {
    const ls_value *value = &at.graph->values[at.node->output + k];
    if (value->base) return 0;
    if (value->type == LS_REAL)
        return ls_times(ls_element_count(value->dims, at.graph->mode->samples),
                        ls_dtype_bytes(ls_dtype_of(at.graph, value->dims)));
    ls_kernel_desc desc = ls_describe(at, 0);
    return ls_argument_bytes(&desc, at.node->op->kernel.outputs[k]);
}
