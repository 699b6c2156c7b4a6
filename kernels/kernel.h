/* kernel.h: the work that a back end can be asked to do.
 *
 * A descriptor says everything about a kernel but where its arguments lie. Arguments go by role.
 * Activations are dense NHWC, in the type that `precision` implies. Parameters are fp32, and so are
 * their gradients but for `narrow_dw`. A convolution's weights are [out][taps][in / groups].
 * Each kernel gives the same bits on every run. reference/ is the definition of each.
 */
#ifndef LS_KERNELS_KERNEL_H
#define LS_KERNELS_KERNEL_H

#include "kernels/general.h"
#include "kernels/loss.h"
#include "kernels/optimizer.h"

/* Optional arguments are in brackets; one after the arrow may be added to, not overwritten. */
typedef enum {
    /* X (as stored), TABLE (x.c scales, then x.c shifts), IDS, CONTROL -> Y. Augments, divides
     * by ls_full_scale, then scales and shifts. Channels of Y past x.c are zero. */
    LS_INPUT,
    /* W -> REORDERED: the weights in the form that the convolution with this descriptor reads. */
    LS_REORDER_FOR_CONV,
    LS_REORDER_FOR_CONV_GRAD,
    /* W, [B], RUNNING, NORM_W, NORM_B -> DW, DB: the weights and bias of one convolution that does
     * the work of this one and a batch norm after it. RUNNING is for y.c channels. */
    LS_FOLD,
    /* X, REORDERED, [B], [RESIDUAL] -> Y = activation(conv(X) + B + RESIDUAL). A linear layer is a
     * 1x1 one on a 1x1 image. Only inference gives it an activation or a residual. */
    LS_CONV,
    LS_CONV_GRAD,         /* DY, REORDERED -> DX */
    LS_CONV_GRAD_WEIGHTS, /* X, DY -> DW, [DB] */
    /* X -> STATS, TALLY. STATS is, for each norm group, x.c means and then x.c values of
     * 1 / sqrt(variance + eps). TALLY gains, from each group with over one value per channel, its
     * samples times each mean, then times each unbiased variance, then its samples. */
    LS_NORM_MEASURE,
    LS_NORM_RECALL, /* RUNNING (x.c means, x.c variances) -> STATS, for one group */
    /* X, STATS, W, B, [RESIDUAL] -> Y = activation(norm(X) + RESIDUAL), [MASK]. With a residual
     * the activation is not a smooth one, and without one there is no MASK. With NORM_STATS, NORM_W
     * and NORM_B, the residual first goes through that norm of its own. */
    LS_NORM,
    /* DY, X, STATS, W, B, [MASK] -> [DX], [DRESIDUAL], [DW, DB]. MASK is given if there is an
     * activation whose input cannot be had from X, because a residual was added. */
    LS_NORM_GRAD,
    /* X, STATS, W, B -> Y = maxpool(activation(norm(X))), [INDEX]. Not for smooth activations. */
    LS_NORM_POOL,
    LS_NORM_POOL_GRAD, /* DY, INDEX, X, STATS, W, B -> [DX], [DW, DB] */
    /* X, W, B -> Y = activation(norm(X)), STATS: for each sample and each of its `count` groups of
     * channels, the mean and then 1 / sqrt(variance + eps). */
    LS_GROUPNORM,
    LS_GROUPNORM_GRAD,  /* DY, X, STATS, W, B -> [DX], [DW, DB] */
    LS_ACTIVATION,      /* X, [RESIDUAL] -> Y = activation(X + RESIDUAL), [MASK] */
    LS_ACTIVATION_GRAD, /* DY, and X for a smooth activation or else MASK -> DX */
    LS_MAXPOOL,         /* X -> Y, [INDEX]: the winner's place in its window, row by row */
    LS_MAXPOOL_GRAD,    /* DY, INDEX -> DX */
    LS_AVGPOOL,         /* X -> Y. Padding counts as zeros. */
    LS_AVGPOOL_GRAD,    /* DY -> DX */
    LS_DROPOUT,         /* X, IDS, CONTROL -> Y. Its own gradient. */
    LS_TRANSPOSE,       /* X -> Y: each sample from [h * w][c] to [c][h * w] */
    LS_MIX,             /* X, CONTROL -> Y: each sample with its partner, as mix.h says */

    /* These see some steps of each sequence: x.w of them, from sequence.first. Their activations
     * are zero at the steps past a sample's length, and such steps of their inputs are not read.
     * TOKENS is X, as int32 rows of sequence.length. A STATE that is not given is zero. */
    LS_FIND_LENGTHS, /* TOKENS -> LENGTHS: the tokens before each sample's trailing zeros */
    /* TOKENS, LENGTHS, W (`count` of the words) -> Y. For other words that is 0, or with
     * sequence.adds left as it is. */
    LS_EMBEDDING,
    LS_EMBEDDING_GRAD, /* TOKENS, LENGTHS, DY -> DW, which is zero for word 0 */
    /* W, U -> REORDERED, which the kernel with this descriptor also gets if it is not empty. */
    LS_REORDER_FOR_LSTM,
    LS_REORDER_FOR_LSTM_GRAD,
    /* X, LENGTHS, W, U, B, UB, [STATE] -> Y, GATES, [NEXT_STATE]. A sample's state is y.c hidden
     * values and then y.c of the cell; it is zero after a step of padding. */
    LS_LSTM,
    /* DY, X, LENGTHS, W, U, GATES, [STATE], [DNEXT_STATE] -> [DX], [DSTATE], [DW, DU, DB]. DB is
     * the gradient of both biases. */
    LS_LSTM_GRAD,
    /* X, LENGTHS, [STATE] -> NEXT_STATE (x.c values so far, then their x.c steps), [Y] */
    LS_SEQUENCE_POOL,
    LS_SEQUENCE_POOL_GRAD, /* DY, LENGTHS, NEXT_STATE (after the last step of all) -> DX */

    /* The general kernels: see general.h. */
    LS_ELEMENTWISE, /* X, [X2], [X3], [X4] -> Y */
    LS_COPY,        /* X -> Y: the same with no steps, where Y's view may leave gaps */
    LS_REDUCE,      /* X, [X2] -> Y: of X, or of its products with X2, which is like it */
    LS_GATHER,      /* X, TABLE (`count` terms) -> Y */
    LS_MATMUL,      /* X, X2 -> Y */
    /* These take rows: their `inner` is 1. A gradient's X is the forward kernel's Y. */
    LS_SOFTMAX,      /* X -> Y */
    LS_SOFTMAX_GRAD, /* DY, X -> DX */
    LS_STANDARDIZE,  /* X -> Y = (X - mean) * STATS, STATS = 1 / sqrt(variance + eps) */
    /* DY, X, STATS, [W], [RESIDUAL] -> DX. Each row of DY is first multiplied by W, which is fp32,
     * and RESIDUAL is added last. */
    LS_STANDARDIZE_GRAD,

    /* X (scores), TARGETS, CONTROL, [TABLE (x.c class weights)] -> DX, TALLY (two exact sums: of
     * the losses, and of the targets' weights, each 1 without TABLE). For a loss of each score,
     * a sample's loss is the mean over its x.c values. A target of NaN adds nothing to that, and
     * takes its share off the sample's weight. For real values, TABLE has an ls_target_scale for
     * each. Targets are mixed as CONTROL says. */
    LS_LOSS,
    /* The same -> DX, TALLY, OVERLAPS, unmixed, for any sum of losses and for many pixels. A
     * sample's loss and weight are means over those, and its Dice counts for CONTROL's
     * sample_weight. See pixel_loss.h. */
    LS_PIXEL_LOSS,
    /* DW, CODES, CONTROL -> SUMS, BOUNDS: adds whole quanta. DW and SUMS hold only sums.rows of the
     * sums.grid. */
    LS_ACCUMULATE,

    /* The rest run once a step. */
    LS_CLEAR, /* -> SUMS: `count` zero bytes */
    /* These two let ranks add their `count` tallies: see ls_tally_aligned. */
    LS_FIND_PLACES,   /* TALLY -> PLACES */
    LS_ALIGN_TALLIES, /* PLACES (the highest on any rank) -> TALLY */
    /* SCALES (`count`), CODES and BOUNDS (sums.lines), TALLY (an ls_totals), CONTROL -> VERDICT.
     * Its factor is the assumed weight over the true one, or 0 if that is 0. */
    LS_CHECK_STEP,
    /* From here on, SUMS, W and MOMENTS hold only the elements in optimizer.shard. */
    LS_BLOCK_SQUARES, /* TABLE (`count` blocks), SUMS, SCALES, CODES -> SQUARES: of each block */
    LS_CLIP,          /* SQUARES (`count`), added in order -> VERDICT's factor, lowered to clip */
    /* What LS_UPDATE is given -> SQUARES: each block's ls_norms, or zeros if the step fails. */
    LS_BLOCK_NORMS,
    LS_TRUST, /* TABLE (`count` blocks), their SQUARES, VERDICT -> the trust in each of SCALES */
    /* TABLE (`count` blocks), SUMS, SCALES, CODES, CONTROL, VERDICT -> W, [MOMENTS]. MOMENTS has
     * all first moments, then all second ones. */
    LS_UPDATE,
    LS_NORM_COMMIT, /* TALLY, VERDICT -> RUNNING */
    LS_AVERAGE,     /* W (`count`), CONTROL, VERDICT -> AVERAGES, which move towards W */

    /* These test other kernels. `count` is even. */
    LS_SCRAMBLE, /* -> BYTES (`count`): random values, of a size near 1 in every real type */
    LS_DIGEST,   /* BYTES (`count`) -> HASH, which is added to */
    LS_KERNEL_KINDS
} ls_kernel_kind;

typedef enum {
    LS_X,
    LS_Y,
    LS_DX,
    LS_DY,
    LS_RESIDUAL,
    LS_DRESIDUAL,
    LS_W,
    LS_B,
    LS_DW,
    LS_DB,
    LS_NORM_W,
    LS_NORM_B,
    LS_NORM_STATS,
    LS_REORDERED,
    LS_STATS,
    LS_INDEX,
    /* Where relu or relu6 passes its gradient (NaN does): ceil(c / 8) bytes for each pixel, with
     * channel k in bit k % 8 of byte k / 8, and spare bits zero. */
    LS_MASK,
    LS_RUNNING,
    LS_TALLY,
    LS_IDS,      /* int64: each sample's row in the data set, which keys its random numbers */
    LS_TARGETS,  /* each pixel's class as int32, or else its x.c floats */
    LS_OVERLAPS, /* room for an ls_overlap for each class of each sample */
    LS_TABLE,
    LS_CONTROL,
    LS_SCALES,
    LS_CODES, /* these two have a byte for each line: see quanta.h */
    LS_BOUNDS,
    LS_PLACES, /* a byte for each tally */
    LS_SUMS,
    LS_MOMENTS,
    LS_AVERAGES,
    LS_SQUARES, /* double */
    LS_VERDICT,
    LS_LENGTHS, /* int32 */
    LS_U,       /* an LSTM's recurrent weights; W and U have rows for the gates i, f, g and o */
    LS_UB,
    LS_DU,
    LS_GATES, /* what an LSTM notes for its gradient, in an order of the back end's own */
    LS_STATE, /* these four are always fp32 */
    LS_NEXT_STATE,
    LS_DSTATE,
    LS_DNEXT_STATE,
    LS_X2,
    LS_X3,
    LS_X4,
    LS_BYTES,
    LS_HASH, /* uint64 */
    LS_WORKSPACE,
    LS_ROLES
} ls_role;

#define LS_ROLE_BIT(role) (UINT64_C(1) << (role))

typedef enum {
    LS_AUTO_PRECISION = -1, /* only in settings, until the back end is known */
    LS_FP32,
    LS_TF32,
    LS_MIXED_BF16,
    LS_MIXED_FP16
} ls_precision;
enum { LS_PRECISIONS = LS_MIXED_FP16 + 1 };
typedef enum { LS_IDENTITY, LS_RELU, LS_RELU6, LS_GELU, LS_SILU } ls_activation;
typedef enum { LS_POOL_LAST, LS_POOL_MEAN, LS_POOL_MAX } ls_pooling;

/* Descriptors are compared as bytes, so they must have no padding. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

typedef struct {
    int64_t n, h, w, c;
} ls_shape;

typedef struct {
    int64_t h, w;
} ls_pair;

/* The padding is at the starts. That at the ends follows from the size of the output. */
typedef struct {
    ls_pair size, stride, padding, dilation;
} ls_window;

/* A convolution's third axis. Its volumes are `x` and `y` images each, which the shapes' n count.
 */
typedef struct {
    int64_t x, y;
    int64_t size, stride, padding, dilation;
} ls_depth;

typedef struct {
    int32_t flip, crop_padding, cutout;
    float erase;
} ls_augmentation;

typedef struct {
    ls_kernel_kind kind;
    ls_precision precision;
    uint64_t roles; /* the arguments that are given, the workspace aside */
    ls_shape x, y;  /* of the forward operation, in a gradient too */
    ls_window window;
    int64_t count;
    struct {
        ls_grid grid; /* in LS_ACCUMULATE, as is the next */
        ls_span rows;
        int64_t lines;        /* in LS_CHECK_STEP */
        int64_t keeps_places; /* in LS_ALIGN_TALLIES */
    } sums;
    struct {
        int64_t groups;
        int64_t channels; /* that have weights; with one group, x.c may be padded past it */
        ls_depth depth;   /* zeros for images */
        struct {
            int64_t d, h, w;
        } uneven; /* the padding at each axis's end, less that at its start */
    } conv;
    struct {
        int32_t adds_to_dx; /* in LS_CONV_GRAD: DX holds another branch's gradient */
        /* DW is in the activations' type: in LS_ACCUMULATE, and in the LS_CONV_GRAD_WEIGHTS of a
         * convolution with one group and no padded channels. */
        int32_t narrow_dw;
    } gradient;
    struct {
        int64_t group; /* samples that share statistics; 0 if STATS are constants */
        float eps, momentum;
    } norm;
    struct {
        int64_t first, length;     /* steps: before this kernel's, and in a row of tokens */
        int64_t truncation;        /* if not 0, no gradient passes back from a multiple of it */
        int32_t words, first_word; /* of a whole embedding, and before this kernel's slice of it */
        ls_pooling pooling;
        int32_t adds; /* to DW, DU and DB, which hold the gradients of later steps */
    } sequence;
    struct {
        ls_dtype stored;
        int32_t planar; /* X is NCHW */
        ls_augmentation augment;
    } input;
    struct {
        float p;
        int32_t layer;
    } dropout;
    int32_t spare; /* in the place of padding */
    struct {
        ls_loss_kind kind; /* in LS_LOSS */
        ls_loss sum;       /* in LS_PIXEL_LOSS */
        float smoothing;
    } loss;
    ls_activation activation;
    ls_optimizer optimizer;
    double clip_norm;
    ls_elementwise elementwise;
    ls_along along;
    ls_matmul matmul;
} ls_kernel_desc;

#pragma GCC diagnostic pop

/* An output that may be given the same memory as an input. */
typedef struct {
    ls_role output, input;
} ls_overlay;

enum { LS_MAX_OVERLAYS = 4 };

typedef struct {
    const char *name;
    uint64_t writes; /* roles */
    int overlay_count;
    ls_overlay overlays[LS_MAX_OVERLAYS]; /* best first; an input is given to one output at most */
    bool small; /* it has so little to do that a launch may cost more than the work */
} ls_kernel_facts;

extern const ls_kernel_facts ls_kernel_table[LS_KERNEL_KINDS];

/* The extent of an argument. Not for REORDERED and WORKSPACE, which are the back end's to size, nor
 * for the flat arrays that a table of blocks indexes: these give 0. */
int64_t ls_argument_bytes(const ls_kernel_desc *desc, ls_role role);

/* For the general kernels. A view may touch less than lies up to its end. */
int64_t ls_general_bytes(const ls_kernel_desc *desc, ls_role role, bool only_touched);
ls_dtype ls_general_dtype(const ls_kernel_desc *desc, ls_role role);
/* Whether one of the kernel's overlays holds for these arguments. */
bool ls_may_overlay(const ls_kernel_desc *desc, ls_overlay overlay);

const char *ls_precision_name(ls_precision precision); /* not for auto */

/* Whether the kernel reads this output as well, to add to it or move it. */
bool ls_updates_role(const ls_kernel_desc *desc, ls_role role);

/* What a stored value is divided by, before `mean` and `std`. That is a step of its own, so that
 * pixels give the same bits whether they are stored as integers or as floats. */
LS_INLINE float ls_full_scale(ls_dtype stored) {
    return stored == LS_U8 ? 255.0F : stored == LS_U16 ? 65535.0F : 1.0F;
}

LS_INLINE int64_t ls_dtype_bytes(ls_dtype dtype) {
    return dtype == LS_U8 ? 1 : dtype == LS_F32 || dtype == LS_I32 ? 4 : 2;
}

LS_INLINE ls_dtype ls_activation_dtype(ls_precision precision) {
    return precision == LS_MIXED_BF16 ? LS_BF16 : precision == LS_MIXED_FP16 ? LS_F16 : LS_F32;
}

LS_INLINE ls_dtype ls_dw_dtype(const ls_kernel_desc *desc) {
    return desc->gradient.narrow_dw ? ls_activation_dtype(desc->precision) : LS_F32;
}

LS_INLINE ls_dtype ls_index_dtype(const ls_window *window) {
    return window->size.h * window->size.w <= 256 ? LS_U8 : LS_I32;
}

/* Whether its gradient needs its input, and not just a bit. GELU is the exact one, with erf. */
LS_INLINE bool ls_is_smooth(ls_activation activation) {
    return activation == LS_GELU || activation == LS_SILU;
}

static inline bool ls_is_convolution(ls_kernel_kind kind) {
    return kind == LS_CONV || kind == LS_CONV_GRAD || kind == LS_CONV_GRAD_WEIGHTS;
}

static inline bool ls_is_general(ls_kernel_kind kind) {
    return kind >= LS_ELEMENTWISE && kind <= LS_STANDARDIZE_GRAD;
}

/* Of a formula's input `i`. */
LS_INLINE ls_role ls_input_role(int i) {
    return i ? (ls_role)(LS_X2 + i - 1) : LS_X;
}

LS_INLINE bool ls_takes_volumes(const ls_kernel_desc *desc) {
    return desc->conv.depth.size;
}

/* An image is a volume of depth 1. */
static inline ls_depth ls_depth_of(const ls_kernel_desc *desc) {
    ls_depth flat = {1, 1, 1, 1, 0, 1};
    return ls_takes_volumes(desc) ? desc->conv.depth : flat;
}

LS_INLINE int64_t ls_taps(const ls_kernel_desc *desc) {
    int64_t layers = ls_takes_volumes(desc) ? desc->conv.depth.size : 1;
    return layers * desc->window.size.h * desc->window.size.w;
}

/* The image of X under a layer of the taps of Y's image `to`, or -1 for padding. */
static inline int64_t ls_image_under(const ls_kernel_desc *desc, int64_t to, int64_t layer) {
    const ls_depth *depth = &desc->conv.depth;
    if (!ls_takes_volumes(desc)) return to;
    int64_t d = to % depth->y * depth->stride - depth->padding + layer * depth->dilation;
    return d < 0 || d >= depth->x ? -1 : to / depth->y * depth->x + d;
}

static inline bool ls_has_role(const ls_kernel_desc *desc, ls_role role) {
    return desc->roles & LS_ROLE_BIT(role);
}

/* Whether a convolution has more to do to its sums before they are Y. */
static inline bool ls_has_finish(const ls_kernel_desc *desc) {
    return ls_has_role(desc, LS_B) || ls_has_role(desc, LS_RESIDUAL) ||
           desc->activation != LS_IDENTITY;
}

static inline int64_t ls_sample_elements(ls_shape shape) {
    return ls_times(ls_times(shape.h, shape.w), shape.c);
}

static inline int64_t ls_elements(ls_shape shape) {
    return ls_times(shape.n, ls_sample_elements(shape));
}

static inline bool ls_is_loss(ls_kernel_kind kind) {
    return kind == LS_LOSS || kind == LS_PIXEL_LOSS;
}

static inline ls_answer_kind ls_answer_in(const ls_kernel_desc *desc) {
    return desc->kind == LS_LOSS ? ls_answer_of(desc->loss.kind) : desc->loss.sum.answer;
}

/* Whether its TABLE says which parts of the flat arrays it works on. */
static inline bool ls_walks_blocks(ls_kernel_kind kind) {
    return kind == LS_BLOCK_SQUARES || kind == LS_BLOCK_NORMS || kind == LS_UPDATE;
}

/* The targets of one sample, over which its loss is a mean. */
LS_INLINE int64_t ls_terms_of_sample(const ls_kernel_desc *desc) {
    bool classes = desc->kind == LS_LOSS ? desc->loss.kind == LS_CROSS_ENTROPY
                                         : desc->loss.sum.answer == LS_ONE_CLASS;
    return desc->x.h * desc->x.w * (classes ? 1 : desc->x.c);
}

/* Samples per set of statistics, of which the last may have fewer. */
static inline int64_t ls_norm_group(const ls_kernel_desc *desc) {
    return desc->norm.group ? desc->norm.group : desc->x.n;
}

/* Whether a norm's gradient goes through statistics that were taken from X. */
LS_INLINE bool ls_statistics_follow_x(const ls_kernel_desc *desc) {
    return desc->kind == LS_GROUPNORM_GRAD || desc->norm.group;
}

/* Whether a norm's gradient takes sums over its inputs, and whether it writes a value for each. */
static inline bool ls_norm_grad_sums(const ls_kernel_desc *desc) {
    return ls_has_role(desc, LS_DW) || ls_has_role(desc, LS_DB) ||
           (ls_has_role(desc, LS_DX) && ls_statistics_follow_x(desc));
}

static inline bool ls_norm_grad_spreads(const ls_kernel_desc *desc) {
    return ls_has_role(desc, LS_DX) || ls_has_role(desc, LS_DRESIDUAL);
}

#endif
