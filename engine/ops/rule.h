/* rule.h: what the families' rules have in common. */
#ifndef LS_OPS_RULE_H
#define LS_OPS_RULE_H

#include <inttypes.h>

#include "ir/onnx.h"
#include "ops/ops.h"
#include "ops/tape.h"

#define ARITY(least, most, outputs) \
    .least_inputs = (least), .most_inputs = (most), .output_count = (outputs)
/* The struct that a row's attributes are, and then those that have names. */
// clang-format off
#define ATTRIBUTES(type, ...)                                                               \
    .attribute_bytes = sizeof(type), .attributes = (const ls_attribute[]){__VA_ARGS__, {0}}
// clang-format on
#define FIELD(name_, type_, of, member) \
    .name = (name_), .type = LS_##type_##_ATTRIBUTE, .offset = offsetof(of, member)
#define WITHIN(least_, most_) .least = (least_), .most = (most_)
#define LS_EPS_FIELD \
    { FIELD("eps", NUMBER, ls_norm_attributes, eps), WITHIN(1e-30, 1), .fallback = 1e-5 }

static inline int64_t ls_samples(ls_site at) {
    return at.graph->mode->samples;
}

static inline int ls_channel_axis(ls_site at, ls_dims dims) {
    return at.graph->laid_out ? dims.rank - 1 : 1;
}

static inline int64_t ls_in_channels(ls_site at) {
    ls_dims x = ls_in_dims(at, 0);
    return x.at[ls_channel_axis(at, x)];
}

static inline const ls_window_attributes *ls_window_of(ls_site at) {
    return at.node->attributes;
}

static inline const ls_norm_attributes *ls_norm_of(ls_site at) {
    return at.node->attributes;
}

/* For an output in a kernel's own form. */
static inline ls_value ls_notes(ls_type type, bool batched) {
    return (ls_value){.type = type, .dims = batched ? LS_DIMS(LS_BATCH) : (ls_dims){0}};
}

/* Counts it from the start. The batch axis is refused, as working along it would mix samples. */
int ls_check_axis(int64_t *axis, ls_site at, ls_dims dims);
/* The first input must have the batch first, channels, and from `least` to `most` other axes. */
int ls_check_samples(ls_site at, int least, int most);
/* Input `k`, if it is given, must have these dims. */
int ls_check_dims(ls_site at, int k, const char *what, ls_dims dims);

/* Rules that rows of several families have. */
int ls_keeps_dims(ls_value *outputs, ls_site at);
int ls_affine_grad_shape(ls_value *outputs, ls_site at); /* dx, dweight, dbias */
int ls_skip_if_same_dims(ls_site at, ls_dims y);

/* A value with its channels last, as the tuned kernels see it. */
ls_shape ls_as_images(ls_dims dims, int64_t samples);
/* For a kernel that works along the axes from `first` up to `end` of `x`. */
ls_along ls_along_axes(ls_site at, ls_dims x, int first, int end);

/* ---- elementwise.c ---- */

int ls_broadcast_shape(ls_value *outputs, ls_site at);
void ls_describe_formula(ls_kernel_desc *desc, ls_site at, int part);
/* Contributes a part that has the output's dims to an input that was broadcast. */
void ls_contribute_summed(ls_tape *tape, ls_site at, int k, int part);

#define FORMULA_KERNEL                                                                     \
    .kernel = {LS_ELEMENTWISE, ls_describe_formula, .inputs = {LS_X, LS_X2, LS_X3, LS_X4}, \
               .outputs = {LS_Y}}
/* The start of the row of one of formula.h's operators. */
#define OPERATOR(name, function)                                                    \
    name, ARITY(2, 2, 1), .variant = LS_FN_##function, .shape = ls_broadcast_shape, \
                          .order = LS_ANY_ORDER, FORMULA_KERNEL

/* ---- window.c ---- */

#define WINDOW_FIELD(name, type, member) FIELD(name, type, ls_window_attributes, member)
// clang-format off
#define PADDING_FIELD(member)                                                             \
    {WINDOW_FIELD(#member, LIST, member), WITHIN(0, LS_LARGEST_WINDOW), .unless = "same"}
#define SLIDING_FIELDS                                                    \
    {WINDOW_FIELD("stride", LIST, stride), WITHIN(1, LS_LARGEST_WINDOW)}, \
    PADDING_FIELD(padding), PADDING_FIELD(end_padding), {WINDOW_FIELD("same", FLAG, same)}
// clang-format on

/* Gives the empty lists their defaults, for as many axes as the kernel has. */
int ls_complete_window(ls_window_attributes *window, ls_site at);
/* Sets the axes of `y` that the window slides along, and its `input`. */
int ls_slide_window(ls_dims *y, ls_window_attributes *window, ls_site at);
/* From the window's `input` to `y`. */
void ls_describe_window(ls_kernel_desc *desc, const ls_window_attributes *window, ls_dims y,
                        int64_t samples);
/* Has the three attributes that all windows have. */
ls_onnx_operator ls_onnx_window(const char *type, const ls_window_attributes *window);
enum { LS_AFTER_WINDOW = 3 };

#endif
