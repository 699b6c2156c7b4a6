/* ops.h: every op by name, and those that passes and other rules make or look for.
 *
 * An op's inputs are listed beside it. Those in brackets are optional.
 */
#ifndef LS_OPS_OPS_H
#define LS_OPS_OPS_H

#include "ir/op.h"

/* Each family's file has a list of its rows, which ends with NULL. */
extern const ls_op *const ls_elementwise_ops[];
extern const ls_op *const ls_comparing_ops[];
extern const ls_op *const ls_moving_ops[];
extern const ls_op *const ls_reducing_ops[];
extern const ls_op *const ls_gathering_ops[];
extern const ls_op *const ls_product_ops[];
extern const ls_op *const ls_convolution_ops[];
extern const ls_op *const ls_pooling_ops[];
extern const ls_op *const ls_norm_ops[];
extern const ls_op *const ls_batchnorm_ops[];
extern const ls_op *const ls_sequence_ops[];
extern const ls_op *const ls_training_ops[];
extern const ls_op *const ls_sharding_ops[];

/* Counts through all of them from 0, and gives NULL at the end. */
const ls_op *ls_op_at(int index);
/* Among the portable ones. */
int ls_find_op(const ls_op **op, const char *name, ls_error *err);

/* ---- elementwise.c ---- */

/* How a formula reads an input through slices and transposes. No stride depends on the batch. */
typedef struct {
    int64_t moved; /* if not, the input is broadcast, and the rest is zeros */
    int64_t offset, strides[LS_MOST_DIMS];
} ls_reading;

typedef struct {
    ls_formula formula;
    ls_dims dims; /* of the output */
    ls_reading readings[LS_MOST_INPUTS];
} ls_formula_attributes;

typedef struct {
    int64_t activation; /* an ls_activation */
} ls_activate_attributes;

extern const ls_op ls_op_add, ls_op_mul, ls_op_formula;
extern const ls_op ls_op_scale;    /* its attribute is one float */
extern const ls_op ls_op_prelu;    /* x, weight */
extern const ls_op ls_op_activate; /* x, [residual] -> y, mask */
extern const char *const ls_activation_names[];

/* Which of the fused kernels' activations it is; LS_IDENTITY if none. */
ls_activation ls_fused_activation(const ls_op *op);
/* Returns false if the node is not elementwise. */
bool ls_formula_of(ls_formula *formula, const ls_node *node);
/* Adds one step. `function` is an ls_function. `b` is 0 where that has one operand. */
int ls_emit_function(ls_graph *graph, int function, float k, ls_dims dims, int a, int b);
/* Sets the axes of a launch whose inputs and output are all views, and joins those that it can. */
void ls_describe_views(ls_elementwise *work, ls_dims dims, int64_t samples);
ls_view ls_view_of(const ls_graph *graph, ls_dims dims);
ls_reading ls_reading_by(ls_view view);

/* ---- comparing.c ---- */

extern const ls_op ls_op_keep; /* x, condition -> x where that is not 0, and else 0 */

/* ---- moving.c ---- */

typedef struct {
    ls_dims dims; /* a shape, or an order */
} ls_dims_attributes;

typedef struct {
    int64_t axis;
} ls_axis_attributes;

extern const ls_op ls_op_reshape, ls_op_flatten, ls_op_transpose, ls_op_concat;

int ls_reshape(ls_graph *graph, int x, ls_dims dims);
int ls_transpose(ls_graph *graph, int x, ls_dims order);
int ls_slice(ls_graph *graph, int x, int axis, ls_span places);
int ls_broadcast(ls_graph *graph, int x, ls_dims dims);
/* Returns false unless the node is a slice or a transpose that a formula could do as it reads. */
bool ls_reading_of_move(ls_reading *reading, ls_site at);
/* The sum of two pads of neighbouring places, as one pad of their concat; or 0. */
int ls_join_pads(ls_graph *graph, int one, int other);
/* The output of the latest concat of just this one's first `covered` inputs, or 0. */
int ls_earlier_concat(int *covered, ls_site at);

/* ---- reducing.c ---- */

typedef struct {
    ls_dims axes;
    int64_t keep; /* those axes, with size 1; in a laid-out graph they always are */
} ls_reduce_attributes;

extern const ls_op ls_op_mean;
extern const ls_op ls_op_sum; /* x, [a factor like it] */

/* The gradient of what was broadcast from `dims`. */
int ls_sum_down_to(ls_graph *graph, int x, ls_dims dims);

/* ---- gathering.c ---- */

/* The last centres its input among zeros, as a U-Net may for a skip. The layer lacks it. */
enum { LS_RESIZE_NEAREST, LS_RESIZE_LINEAR, LS_RESIZE_PADDED };

typedef struct {
    ls_dims size;  /* of the axes after the channels; or else */
    ls_dims scale; /* on each of them */
    int64_t mode, align_corners;
} ls_resize_attributes;

extern const ls_op ls_op_resize;
extern const char *const ls_resize_modes[];

/* ---- convolution.c, pooling.c, product.c ---- */

enum { LS_LARGEST_WINDOW = 1 << 20 };

/* Its lists have an entry for each axis that it slides along. Empty ones have the defaults. */
typedef struct {
    ls_dims kernel, stride, padding, end_padding, dilation, output_padding;
    int64_t same; /* the paddings follow from the input's size, as in Keras */
    int64_t groups;
    int64_t skips_padding; /* an average does not count it */
    /* Of the forward op, for its gradients: */
    ls_dims input;
    int64_t channels; /* that have weights */
    /* What patterns set: */
    int64_t activation, narrow_gradient;
} ls_window_attributes;

extern const ls_op ls_op_conv;              /* x, weight, [bias], [residual] */
extern const ls_op ls_op_conv_transpose;    /* x, weight, [bias] */
extern const ls_op ls_op_conv_grad;         /* dy, weight, [addend] -> dx */
extern const ls_op ls_op_conv_grad_weights; /* x, dy -> dweight, dbias */
extern const ls_op ls_op_fold; /* weight, bias, running, norm's weight, its bias -> weight, bias */
extern const ls_op ls_op_linear;  /* x, weight, [bias] */
extern const ls_op ls_op_maxpool; /* x -> y, winners */
extern const ls_op ls_op_avgpool;

typedef struct {
    ls_window_attributes window;
    float eps;
} ls_fold_attributes;

/* ---- norm.c, batchnorm.c ---- */

typedef struct {
    int64_t axis;   /* of layernorm and softmax */
    int64_t groups; /* of groupnorm's channels; of batch norm, its samples, or 0 if it is frozen */
    float eps, momentum;
    int64_t activation;
} ls_norm_attributes;

typedef struct {
    ls_norm_attributes norm;
    ls_window_attributes window;
} ls_norm_pool_attributes;

extern const ls_op ls_op_groupnorm, ls_op_layernorm, ls_op_instancenorm; /* x, weight, bias */
extern const ls_op ls_op_standardize_grad; /* dy, y, statistics, [weight], [addend] */
extern const ls_op ls_op_batchnorm;        /* x, weight, bias, running mean, running variance */
extern const ls_op ls_op_norm_recall;      /* running mean -> statistics */
/* x, statistics, weight, bias, [residual], [its statistics, its weight, its bias] -> y, mask */
extern const ls_op ls_op_norm;
/* dy, x, statistics, weight, bias, [mask] -> dx, dresidual, dweight, dbias */
extern const ls_op ls_op_norm_grad;
extern const ls_op ls_op_norm_pool; /* x, statistics, weight, bias -> y, winners */

/* ---- sequence.c. Sequences are [N, steps, channels]. ---- */

typedef struct {
    int64_t first, steps; /* of a segment; no steps is the whole sequence */
    int64_t pooling;      /* an ls_pooling */
    int64_t words;        /* of an embedding */
    ls_span rows;         /* those of them that the node has */
} ls_sequence_attributes;

extern const ls_op ls_op_lengths;         /* tokens */
extern const ls_op ls_op_embedding;       /* tokens, lengths, weight */
extern const ls_op ls_op_embedding_slice; /* tokens, lengths, weight, [what earlier slices gave] */
extern const ls_op ls_op_lstm; /* x, lengths, two weights, two biases, [state] -> y, gates, state */
extern const ls_op ls_op_sequence_pool; /* x, lengths, [state] -> y, state */
extern const char *const ls_pooling_names[];

/* ---- training.c ---- */

typedef struct {
    ls_dims dims;     /* of the output, whose channels may be padded */
    int64_t channels; /* of the samples */
    ls_dtype stored;
    bool planar;
    ls_augmentation augment;
} ls_input_attributes;

enum { LS_DROPOUT_STREAMS = 1 << 20 };

typedef struct {
    float p;
    int64_t stream; /* of random numbers; the layout pass gives each dropout its own */
    ls_dims axes;   /* along which a shared one draws once */
    int64_t unscaled;
} ls_dropout_attributes;

typedef struct {
    ls_loss sum;
    float smoothing;
} ls_loss_attributes;

typedef struct {
    const char *parameter;
    ls_grid grid;
    ls_span rows;
    bool narrow; /* the gradient is in the activations' type */
} ls_accumulate_attributes;

extern const ls_op ls_op_input;          /* samples, scaling, ids, control */
extern const ls_op ls_op_mix;            /* x, control */
extern const ls_op ls_op_dropout;        /* x, [ids, control] */
extern const ls_op ls_op_shared_dropout; /* x, [the constant 1] */
extern const ls_op ls_op_loss; /* scores, targets, control, tally, [class weights] -> dscores */
extern const ls_op ls_op_pixel_loss; /* the same, for what that one does not take */
extern const ls_op ls_op_accumulate; /* gradient, codes, bounds, sums, control */

/* ---- sharding.c ---- */

typedef struct {
    int64_t offset; /* in elements */
    ls_dims dims;
} ls_part_attributes;

extern const ls_op ls_op_start_gather, ls_op_open_sums;                    /* -> buffer */
extern const ls_op ls_op_await_gather, ls_op_start_sums, ls_op_await_sums; /* buffer */
extern const ls_op ls_op_part; /* buffer -> some of its memory */

#endif
