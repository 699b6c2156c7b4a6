/* sequence.c: ops on sequences, whose steps past each sample's length are padding. */
#include "kernels/sequence.h"

#include "ops/rule.h"

enum { X, LENGTHS, WEIGHT, RECURRENT, BIAS, RECURRENT_BIAS, STATE }; /* an LSTM's inputs */

const char *const ls_pooling_names[] = {
    [LS_POOL_LAST] = "last", [LS_POOL_MEAN] = "mean", [LS_POOL_MAX] = "max", NULL};

static const ls_sequence_attributes *segment_of(ls_site at) {
    return at.node->attributes;
}

/* The first input must have the batch and then `rank` - 1 axes. */
static int check_sequence(ls_site at, int rank) {
    ls_dims x = ls_in_dims(at, X);
    if (x.rank == rank && x.at[0] == LS_BATCH)
        return ls_check_dims(at, LENGTHS, "lengths", LS_DIMS(LS_BATCH));
    return ls_misfit(at, "needs %s, but gets %s", rank == 2 ? "[N, steps]" : "[N, steps, channels]",
                     ls_dims_text(x).text);
}

static void describe_steps(ls_kernel_desc *desc, ls_site at, int64_t steps, int64_t in,
                           int64_t out) {
    desc->x = (ls_shape){ls_samples(at), 1, steps, in};
    desc->y = (ls_shape){ls_samples(at), 1, steps, out};
    desc->sequence.first = segment_of(at)->first;
}

/* [N, steps, 1]: 1 for the first step of `x`, 2 for the next, and so on. */
static const char *step_numbers_onnx(ls_onnx *onnx, const char *x) {
    const char *steps = ls_onnx_slice(onnx, LS_ONNX(onnx, "Shape", x), 0, (ls_span){0, 2}, 1);
    const char *ones = LS_ONNX(onnx, "Expand", ls_onnx_scalar(onnx, 1), steps);
    const char *numbers =
        LS_ONNX(onnx, "CumSum", ones, ls_onnx_integers(onnx, (int64_t[]){1}, (ls_dims){0}));
    return LS_ONNX(onnx, "Unsqueeze", numbers, ls_onnx_list(onnx, LS_DIMS(2)));
}

/* Compares those numbers with each sample's length. */
static const char *steps_onnx(ls_onnx *onnx, const char *comparison, const char *const *inputs) {
    const char *lengths = LS_ONNX(onnx, "Reshape", ls_onnx_cast(onnx, inputs[LENGTHS], LS_F32),
                                  ls_onnx_list(onnx, LS_DIMS(-1, 1, 1)));
    return LS_ONNX(onnx, comparison, step_numbers_onnx(onnx, inputs[X]), lengths);
}

#define SEGMENT_FIELD \
    { FIELD("first_step", INTEGER, ls_sequence_attributes, first), .hidden = true }
#define SEGMENT ATTRIBUTES(ls_sequence_attributes, SEGMENT_FIELD)

/* ---- Tokens ---- */

static int lengths_shape(ls_value *outputs, ls_site at) {
    *outputs = (ls_value){LS_INTEGER, .dims = LS_DIMS(LS_BATCH)};
    return check_sequence(at, 2);
}

static void describe_lengths(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->sequence.length = ls_in_dims(at, X).at[1];
    describe_steps(desc, at, desc->sequence.length, 1, 1);
}

static const char *lengths_onnx(ls_onnx *onnx, ls_site at, const char *const *tokens) {
    (void)at;
    const char *signs = LS_ONNX(onnx, "Sign", ls_onnx_cast(onnx, *tokens, LS_F32));
    signs = LS_ONNX(onnx, "Unsqueeze", signs, ls_onnx_list(onnx, LS_DIMS(2)));
    const char *numbers = LS_ONNX(onnx, "Mul", signs, step_numbers_onnx(onnx, *tokens));
    return ls_onnx_cast(onnx, ls_onnx_reduce(onnx, "ReduceMax", numbers, LS_DIMS(1, 2), false),
                        LS_I32);
}

const ls_op ls_op_lengths = {
    "lengths",
    ARITY(1, 1, 1),
    SEGMENT,
    .shape = lengths_shape,
    .portable = true,
    .integer_inputs = 1,
    .order = LS_PLAIN_ORDER,
    .onnx = lengths_onnx,
    .kernel = {LS_FIND_LENGTHS, describe_lengths, .inputs = {LS_X}, .outputs = {LS_LENGTHS}},
    .cost = LS_NEVER_REPEATED,
};

static int embedding_shape(ls_value *outputs, ls_site at) {
    ls_sequence_attributes *own = ls_own_attributes(at);
    ls_dims weight = ls_in_dims(at, WEIGHT);
    LS_TRY(check_sequence(at, 2));
    if (weight.rank != 2 || ls_is_batched(weight) || weight.at[0] > INT32_MAX)
        return ls_misfit(at, "needs a weight with a row for each token, but gets %s",
                         ls_dims_text(weight).text);
    if (at.node->op == &ls_op_embedding) own->rows = (ls_span){0, own->words = weight.at[0]};
    outputs->dims = LS_DIMS(LS_BATCH, own->steps ? own->steps : outputs->dims.at[1], weight.at[1]);
    return 0;
}

static void describe_embedding(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims y = desc->kind == LS_EMBEDDING ? ls_out_dims(at) : ls_in_dims(at, 2);
    describe_steps(desc, at, y.at[1], 1, y.at[2]);
    desc->sequence.length = ls_in_dims(at, X).at[1];
    desc->sequence.adds = ls_input_of(at.node, 3) != 0;
    desc->sequence.words = (int32_t)segment_of(at)->words;
    desc->sequence.first_word = (int32_t)segment_of(at)->rows.first;
    desc->count = ls_length(segment_of(at)->rows);
}

static int embedding_grad_shape(ls_value *outputs, ls_site at) {
    outputs->dims = LS_DIMS(ls_length(segment_of(at)->rows), ls_last_size(ls_in_dims(at, 2)));
    return 0;
}

/* tokens, lengths, dy, [addend] -> dweight */
static const ls_op embedding_grad = {
    "embedding_grad",
    ARITY(3, 4, 1),
    SEGMENT,
    .shape = embedding_grad_shape,
    .kernel = {LS_EMBEDDING_GRAD, describe_embedding, .inputs = {LS_X, LS_LENGTHS, LS_DY},
               .outputs = {LS_DW}, .first_addend = 3},
};

static void embedding_gradient(ls_tape *tape, ls_site at) {
    int inputs[] = {at.node->inputs[X], at.node->inputs[LENGTHS], ls_dy(tape, at),
                    ls_take_so_far(tape, at, WEIGHT)};
    ls_contribute(tape, at, WEIGHT,
                  ls_emit(at.graph, &embedding_grad, segment_of(at), inputs, LS_COUNT(inputs)));
    /* Earlier slices read it only at their own words. */
    if (ls_input_of(at.node, 3)) ls_contribute(tape, at, 3, ls_dy(tape, at));
}

static const char *embedding_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    (void)at;
    const char *real = steps_onnx(onnx, "LessOrEqual", inputs), *zero = ls_onnx_scalar(onnx, 0);
    return LS_ONNX(onnx, "Where", real, ls_onnx_gather(onnx, inputs[WEIGHT], 0, inputs[X]), zero);
}

const ls_op ls_op_embedding = {
    "embedding",
    ARITY(3, 3, 1),
    SEGMENT,
    .shape = embedding_shape,
    .portable = true,
    .integer_inputs = 3,
    .order = LS_PLAIN_ORDER,
    .onnx = embedding_onnx,
    .gradient = embedding_gradient,
    .kernel = {LS_EMBEDDING, describe_embedding, .inputs = {LS_X, LS_LENGTHS, LS_W},
               .outputs = {LS_Y}},
    .cost = LS_NEXT_TO_NOTHING,
};

const ls_op ls_op_embedding_slice = {
    "embedding_slice",
    ARITY(3, 4, 1),
    SEGMENT,
    .shape = embedding_shape,
    .integer_inputs = 3,
    .gradient = embedding_gradient,
    .kernel = {LS_EMBEDDING, describe_embedding, .inputs = {LS_X, LS_LENGTHS, LS_W},
               .outputs = {LS_Y}, .first_addend = 3},
    .cost = LS_NEVER_REPEATED,
};

/* ---- LSTMs ---- */

static int lstm_shape(ls_value *outputs, ls_site at) {
    int64_t units = ls_max(ls_last_size(ls_in_dims(at, RECURRENT)), 1),
            gates = LS_GATES_PER_UNIT * units;
    LS_TRY(check_sequence(at, 3));
    if (units > LS_MOST_HIDDEN)
        return ls_misfit(at, "may have at most %d hidden units", LS_MOST_HIDDEN);
    LS_TRY(ls_check_dims(at, WEIGHT, "a weight", LS_DIMS(gates, outputs->dims.at[2])));
    LS_TRY(ls_check_dims(at, RECURRENT, "a recurrent weight", LS_DIMS(gates, units)));
    LS_TRY(ls_check_dims(at, BIAS, "a bias", LS_DIMS(gates)));
    outputs[0].dims.at[2] = units;
    outputs[1] = ls_notes(LS_NOTES, true);
    outputs[2] = ls_notes(LS_CARRY, true);
    return ls_check_dims(at, RECURRENT_BIAS, "a bias", LS_DIMS(gates));
}

enum { GRAD_FIRST_ADDEND = 8 };

static void describe_lstm(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims x = ls_in_dims(at, X);
    describe_steps(desc, at, x.at[1], x.at[2], ls_in_dims(at, RECURRENT).at[1]);
    desc->sequence.truncation = at.graph->mode->truncation;
    desc->sequence.adds = ls_input_of(at.node, GRAD_FIRST_ADDEND) != 0;
}

static int lstm_grad_shape(ls_value *outputs, ls_site at) {
    outputs[1] = ls_notes(LS_CARRY, true);
    outputs[2].dims = ls_in_dims(at, WEIGHT);
    outputs[3].dims = ls_in_dims(at, RECURRENT);
    outputs[4].dims = LS_DIMS(outputs[3].dims.at[0]);
    return 0;
}

/* x, lengths, weight, recurrent weight, dy, gates, [state], [gradient of the next], [3 addends]
 * -> dx, dstate, dweight, drecurrent, dbias */
static const ls_op lstm_grad = {
    "lstm_grad",
    ARITY(6, 11, 5),
    SEGMENT,
    .shape = lstm_grad_shape,
    .kernel = {LS_LSTM_GRAD, describe_lstm,
               .inputs = {LS_X, LS_LENGTHS, LS_W, LS_U, LS_DY, LS_GATES, LS_STATE, LS_DNEXT_STATE},
               .outputs = {LS_DX, LS_DSTATE, LS_DW, LS_DU, LS_DB}, .optional = {1, 2, 3, 3, 3},
               .first_addend = GRAD_FIRST_ADDEND},
};

/* Both biases have one gradient. The kernel adds to those that later segments left. */
static void lstm_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs, *so_far = tape->gradients;
    int made = at.node->output;
    int inputs[LS_MOST_KERNEL_INPUTS] = {in[X],
                                         in[LENGTHS],
                                         in[WEIGHT],
                                         in[RECURRENT],
                                         so_far[made],
                                         made + 1,
                                         ls_input_of(at.node, STATE),
                                         so_far[made + 2]};
    if (in[WEIGHT] != in[RECURRENT] && in[BIAS] != in[RECURRENT_BIAS] && so_far[in[WEIGHT]] &&
        so_far[in[RECURRENT]] && so_far[in[BIAS]] &&
        so_far[in[BIAS]] == so_far[in[RECURRENT_BIAS]]) {
        for (int k = WEIGHT; k <= BIAS; k++)
            inputs[GRAD_FIRST_ADDEND + k - WEIGHT] = ls_take_so_far(tape, at, k);
        ls_take_so_far(tape, at, RECURRENT_BIAS);
    }
    int dx = ls_emit(at.graph, &lstm_grad, segment_of(at), inputs, LS_COUNT(inputs));
    ls_contribute(tape, at, RECURRENT_BIAS, dx + 4);
    ls_contribute(tape, at, RECURRENT, dx + 3);
    ls_contribute(tape, at, BIAS, dx + 4);
    ls_contribute(tape, at, WEIGHT, dx + 2);
    ls_contribute(tape, at, STATE, dx + 1);
    ls_contribute(tape, at, X, dx);
}

/* PyTorch's gates are i, f, g, o, and ONNX's i, o, f, g. It has an axis for the direction too. */
static const char *gates_onnx(ls_onnx *onnx, const char *weight, ls_dims dims) {
    const char *by_gate =
        LS_ONNX(onnx, "Reshape", weight, ls_onnx_list(onnx, LS_DIMS(LS_GATES_PER_UNIT, -1)));
    by_gate = ls_onnx_gather(
        onnx, by_gate, 0,
        ls_onnx_list(onnx, LS_DIMS(LS_INPUT_GATE, LS_OUTPUT_GATE, LS_FORGET_GATE, LS_CANDIDATE)));
    return LS_ONNX(onnx, "Reshape", by_gate, ls_onnx_list(onnx, ls_with_rank(dims, dims.rank + 1)));
}

static const char *lstm_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    const char *parts[STATE], *steps_first = ls_onnx_transpose(onnx, inputs[X], LS_DIMS(1, 0, 2));
    for (int k = WEIGHT; k < STATE; k++)
        parts[k] = gates_onnx(onnx, inputs[k], ls_in_dims(at, k));
    const char *biases =
        ls_onnx_apply(onnx, (ls_onnx_operator){"Concat",
                                               {parts[BIAS], parts[RECURRENT_BIAS]},
                                               .attributes = {ls_onnx_int("axis", 1)}});
    const char *y = ls_onnx_apply(
        onnx,
        (ls_onnx_operator){"LSTM",
                           {steps_first, parts[WEIGHT], parts[RECURRENT], biases},
                           .attributes = {ls_onnx_int("hidden_size", ls_out_dims(at).at[2])}});
    y = ls_onnx_transpose(onnx, LS_ONNX(onnx, "Squeeze", y, ls_onnx_list(onnx, LS_DIMS(1))),
                          LS_DIMS(1, 0, 2));
    const char *real = steps_onnx(onnx, "LessOrEqual", inputs);
    return LS_ONNX(onnx, "Where", real, y, ls_onnx_scalar(onnx, 0));
}

const ls_op ls_op_lstm = {
    "lstm",
    ARITY(6, 7, 3),
    SEGMENT,
    .shape = lstm_shape,
    .portable = true,
    .integer_inputs = 1 << LENGTHS,
    .hidden_inputs = 1,
    .order = LS_PLAIN_ORDER,
    .onnx = lstm_onnx,
    .gradient = lstm_gradient,
    .kernel = {LS_LSTM, describe_lstm,
               .inputs = {LS_X, LS_LENGTHS, LS_W, LS_U, LS_B, LS_UB, LS_STATE},
               .outputs = {LS_Y, LS_GATES, LS_NEXT_STATE}, .optional = {0, 0, 1}},
    .cost = LS_MANY_PRODUCTS,
};

/* ---- Pooling over the steps ---- */

static int sequence_pool_shape(ls_value *outputs, ls_site at) {
    LS_TRY(check_sequence(at, 3));
    ((ls_sequence_attributes *)ls_own_attributes(at))->steps = outputs->dims.at[1];
    outputs[0].dims = LS_DIMS(LS_BATCH, outputs->dims.at[2]);
    outputs[1] = ls_notes(LS_CARRY, true);
    return 0;
}

static int sequence_pool_grad_shape(ls_value *outputs, ls_site at) {
    outputs->dims = LS_DIMS(LS_BATCH, segment_of(at)->steps, outputs->dims.at[1]);
    return 0;
}

static void describe_sequence_pool(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    int64_t channels = ls_last_size(ls_in_dims(at, 0));
    describe_steps(desc, at, segment_of(at)->steps, channels, channels);
    desc->y.w = 1;
    desc->sequence.pooling = (ls_pooling)segment_of(at)->pooling;
}

/* dy, lengths, the state after the last step of all -> dx */
static const ls_op sequence_pool_grad = {
    "sequence_pool_grad",
    ARITY(3, 3, 1),
    SEGMENT,
    .shape = sequence_pool_grad_shape,
    .kernel = {LS_SEQUENCE_POOL_GRAD, describe_sequence_pool,
               .inputs = {LS_DY, LS_LENGTHS, LS_NEXT_STATE}, .outputs = {LS_DX}},
};

/* Every segment's gradient has the last one's inputs. So what a segment hands back for its state
 * is its own result, from whose node the one before it takes them. */
static void sequence_pool_gradient(ls_tape *tape, ls_site at) {
    const ls_node *later = ls_writer_of(at.graph, tape->gradients[at.node->output + 1]);
    int own[] = {ls_dy(tape, at), at.node->inputs[LENGTHS], at.node->output + 1};
    int dx = ls_emit(at.graph, &sequence_pool_grad, segment_of(at), later ? later->inputs : own,
                     LS_COUNT(own));
    ls_contribute(tape, at, 2, dx);
    ls_contribute(tape, at, X, dx);
}

/* A sample of no steps gives zeros. */
static const char *sequence_pool_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    ls_pooling pooling = (ls_pooling)segment_of(at)->pooling;
    const char *counted =
        steps_onnx(onnx, pooling == LS_POOL_LAST ? "Equal" : "LessOrEqual", inputs);
    const char *y = LS_ONNX(onnx, "Where", counted, inputs[X],
                            ls_onnx_scalar(onnx, pooling == LS_POOL_MAX ? -INFINITY : 0));
    y = ls_onnx_reduce(onnx, pooling == LS_POOL_MAX ? "ReduceMax" : "ReduceSum", y, LS_DIMS(1),
                       false);
    const char *count =
        ls_onnx_reduce(onnx, "ReduceSum", ls_onnx_cast(onnx, counted, LS_F32), LS_DIMS(1), false);
    const char *zero = ls_onnx_scalar(onnx, 0);
    if (pooling == LS_POOL_MEAN) y = LS_ONNX(onnx, "Div", y, count);
    return LS_ONNX(onnx, "Where", LS_ONNX(onnx, "Equal", count, zero), zero, y);
}

const ls_op ls_op_sequence_pool = {
    "sequence_pool",
    ARITY(2, 3, 2),
    ATTRIBUTES(ls_sequence_attributes,
               {FIELD("mode", CHOICE, ls_sequence_attributes, pooling), .words = ls_pooling_names,
                .required = true},
               SEGMENT_FIELD),
    .shape = sequence_pool_shape,
    .portable = true,
    .integer_inputs = 1 << LENGTHS,
    .hidden_inputs = 1,
    .order = LS_PLAIN_ORDER,
    .onnx = sequence_pool_onnx,
    .gradient = sequence_pool_gradient,
    .kernel = {LS_SEQUENCE_POOL, describe_sequence_pool, .inputs = {LS_X, LS_LENGTHS, LS_STATE},
               .outputs = {LS_Y, LS_NEXT_STATE}, .optional = {1, 0}},
    .cost = LS_NEVER_REPEATED,
};

const ls_op *const ls_sequence_ops[] = {
    &ls_op_lengths,       &ls_op_embedding,       &ls_op_lstm,
    &ls_op_sequence_pool, &embedding_grad,        &lstm_grad,
    &sequence_pool_grad,  &ls_op_embedding_slice, NULL,
};
