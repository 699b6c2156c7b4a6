/* sharding.c: the collectives that fill and empty a buffer for a run of the flat parameters. */
#include "ops/rule.h"

static int buffer_shape(ls_value *outputs, ls_site at) {
    outputs->dims = LS_DIMS(ls_length(*(const ls_span *)at.node->attributes));
    return 0;
}

// clang-format off
#define COLLECTIVE(name, kind, inputs) {                                                       \
    name, ARITY(inputs, inputs, !(inputs)),                                                    \
    ATTRIBUTES(ls_span, {FIELD("first", INTEGER, ls_span, first), .required = true},           \
               {FIELD("end", INTEGER, ls_span, end), .required = true}),                       \
    .shape = buffer_shape, .collective = LS_##kind, .has_effect = true}
// clang-format on

const ls_op ls_op_start_gather = COLLECTIVE("start_gather", START_GATHER, 0);
const ls_op ls_op_await_gather = COLLECTIVE("await_gather", AWAIT_GATHER, 1);
const ls_op ls_op_open_sums = COLLECTIVE("open_sums", OPEN_SUMS, 0);
const ls_op ls_op_start_sums = COLLECTIVE("start_sums", START_SUMS, 1);
const ls_op ls_op_await_sums = COLLECTIVE("await_sums", AWAIT_SUMS, 1);

static int part_shape(ls_value *outputs, ls_site at) {
    const ls_part_attributes *part = at.node->attributes;
    outputs->dims = part->dims;
    if (part->offset >= 0 &&
        part->offset + ls_element_count(part->dims, 1) <= ls_in_dims(at, 0).at[0])
        return 0;
    return ls_misfit(at, "reaches outside its buffer");
}

const ls_op ls_op_part = {
    "part",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_part_attributes, {FIELD("offset", INTEGER, ls_part_attributes, offset)}),
    .shape = part_shape,
};

const ls_op *const ls_sharding_ops[] = {
    &ls_op_start_gather,
    &ls_op_await_gather,
    &ls_op_open_sums,
    &ls_op_start_sums,
    &ls_op_await_sums,
    &ls_op_part,
    NULL,
};
