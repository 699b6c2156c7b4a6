/* cases.c: seeded descriptors that keep the rules of kernel.h. */
#include "tests/kernels/cases.h"

#include "kernels/sequence.h"
#include "tests/kernels/general_cases.h"
#include "tests/kernels/sequence_cases.h"

static uint64_t maybe(dice *random, uint64_t roles) {
    return roll(random, 0, 1) ? roles : 0;
}

/* Whole vectors of each width are as likely as ragged ones. */
static int64_t roll_channels(dice *random) {
    return roll(random, 0, 1) ? 8 * roll(random, 1, 6) : roll(random, 1, 37);
}

static ls_activation roll_activation(dice *random, bool may_be_smooth) {
    return (ls_activation)roll(random, LS_IDENTITY, may_be_smooth ? LS_SILU : LS_RELU6);
}

/* Returns the outputs along an axis, after growing it if the window does not fit in it. */
static int64_t slide_along(int64_t *extent, int64_t size, int64_t stride, int64_t both_paddings,
                           int64_t dilation) {
    int64_t least = dilation * (size - 1) + 1 - both_paddings;
    *extent = ls_max(*extent, least);
    return (*extent - least) / stride + 1;
}

static void slide(ls_kernel_desc *desc) {
    const ls_window *w = &desc->window;
    desc->y.h = slide_along(&desc->x.h, w->size.h, w->stride.h,
                            2 * w->padding.h + desc->conv.uneven.h, w->dilation.h);
    desc->y.w = slide_along(&desc->x.w, w->size.w, w->stride.w,
                            2 * w->padding.w + desc->conv.uneven.w, w->dilation.w);
}

static void roll_uneven(ls_kernel_desc *desc, ls_pair most, dice *random) {
    if (roll(random, 0, 2)) return;
    desc->conv.uneven.h = roll(random, 0, most.h) - desc->window.padding.h;
    desc->conv.uneven.w = roll(random, 0, most.w) - desc->window.padding.w;
}

static void roll_depth(ls_kernel_desc *desc, dice *random) {
    ls_depth *depth = &desc->conv.depth;
    depth->x = roll(random, 1, 4);
    depth->size = roll(random, 1, 3);
    depth->stride = roll(random, 1, 2);
    depth->padding = roll(random, 0, 1);
    depth->dilation = 1 + !roll(random, 0, 3);
    desc->conv.uneven.d = roll(random, 0, 1) - depth->padding;
    depth->y = slide_along(&depth->x, depth->size, depth->stride,
                           2 * depth->padding + desc->conv.uneven.d, depth->dilation);
    desc->x.h = ls_min(desc->x.h, 6);
    desc->y.n *= depth->y;
    desc->x.n *= depth->x;
}

static void set_conv_roles(ls_kernel_desc *desc, dice *random) {
    if (desc->kind == LS_CONV) {
        desc->roles = ROLE(X) | ROLE(REORDERED) | ROLE(Y) | maybe(random, ROLE(B));
        if (roll(random, 0, 1)) return;
        desc->roles |= maybe(random, ROLE(RESIDUAL));
        desc->activation = roll_activation(random, true);
    } else if (desc->kind == LS_CONV_GRAD) {
        desc->roles = ROLE(DY) | ROLE(REORDERED) | ROLE(DX);
    } else if (desc->kind == LS_CONV_GRAD_WEIGHTS) {
        desc->roles = ROLE(X) | ROLE(DY) | ROLE(DW) | maybe(random, ROLE(DB));
    } else {
        desc->roles = ROLE(W) | ROLE(RUNNING) | ROLE(NORM_W) | ROLE(NORM_B) | ROLE(DW) | ROLE(DB) |
                      maybe(random, ROLE(B));
        desc->norm.eps = 1e-5F;
    }
}

ls_kernel_desc conv_desc(ls_kernel_kind kind, const conv_case *shape, dice *random) {
    ls_kernel_desc desc = {.kind = kind,
                           .x = {shape->n, shape->h, shape->w, shape->in},
                           .y = {.n = shape->n, .c = shape->out},
                           .window = {{shape->size, shape->size},
                                      {shape->stride, shape->stride},
                                      {shape->padding, shape->padding},
                                      {1, 1}},
                           .conv = {.groups = shape->groups, .channels = shape->in}};
    slide(&desc);
    set_conv_roles(&desc, random);
    return desc;
}

ls_kernel_desc volume_desc(ls_kernel_kind kind, const volume_case *shape, dice *random) {
    const conv_case *plane = &shape->plane;
    ls_kernel_desc desc = conv_desc(kind, plane, random);
    if (!shape->depth) return desc;
    ls_depth *depth = &desc.conv.depth;
    *depth = (ls_depth){shape->depth, 0, plane->size, plane->stride, plane->padding, 1};
    depth->y = slide_along(&depth->x, depth->size, depth->stride, 2 * depth->padding, 1);
    desc.x.n *= depth->x;
    desc.y.n *= depth->y;
    return desc;
}

static ls_pair roll_pair(dice *random, int64_t least, int64_t most) {
    int64_t h = roll(random, least, most);
    return (ls_pair){h, roll(random, 0, 2) ? h : roll(random, least, most)};
}

static void roll_conv(ls_kernel_desc *desc, dice *random) {
    enum { PLAIN, GROUPED, DEPTHWISE, FIRST, THREE_BY_THREE } style = roll(random, 0, 4);
    desc->window = (ls_window){roll_pair(random, 1, 4), roll_pair(random, 1, 3),
                               roll_pair(random, 0, 2), roll_pair(random, 1, 2)};
    desc->y.c = roll_channels(random);
    desc->conv.groups = 1;
    if (style == GROUPED) {
        desc->conv.groups = roll(random, 2, 3);
        desc->x.c = desc->conv.groups * roll(random, 1, 9);
        desc->y.c = desc->conv.groups * roll(random, 1, 9);
    } else if (style == DEPTHWISE) {
        desc->conv.groups = desc->y.c = desc->x.c;
    } else if (style == FIRST) {
        desc->x.c = roll(random, 1, 4);
    } else if (style == THREE_BY_THREE) {
        desc->window = (ls_window){{3, 3}, {1, 1}, desc->window.padding, {1, 1}};
    }
    desc->conv.channels = desc->x.c;
    if (style == FIRST && roll(random, 0, 2) == 0) desc->x.c = 8;
    if (!roll(random, 0, 4)) roll_depth(desc, random);
    roll_uneven(desc, (ls_pair){2, 2}, random);
    slide(desc);
    set_conv_roles(desc, random);
    if (roll(random, 0, 2)) return;
    desc->gradient.adds_to_dx = desc->kind == LS_CONV_GRAD;
    desc->gradient.narrow_dw = desc->kind == LS_CONV_GRAD_WEIGHTS && desc->conv.groups == 1 &&
                               desc->conv.channels == desc->x.c;
}

static void roll_pool(ls_kernel_desc *desc, dice *random) {
    ls_pair size = roll_pair(random, 1, 4);
    desc->window = (ls_window){size,
                               roll(random, 0, 1) ? size : roll_pair(random, 1, 3),
                               {roll(random, 0, size.h - 1), roll(random, 0, size.w - 1)},
                               {1, 1}};
    if (roll(random, 0, 9) == 0) { /* too many taps for a byte */
        desc->window = (ls_window){{17, 16}, {17, 16}, {0, 0}, {1, 1}};
        desc->x.c = desc->y.c = ls_min(desc->x.c, 24);
    }
    roll_uneven(desc, (ls_pair){size.h - 1, size.w - 1}, random);
    slide(desc);
}

static void roll_norm(ls_kernel_desc *desc, dice *random) {
    ls_kernel_kind kind = desc->kind;
    desc->norm.group = roll(random, kind == LS_NORM_MEASURE, desc->x.n);
    desc->norm.eps = 1e-5F;
    if (kind == LS_NORM_MEASURE) {
        desc->roles = ROLE(X) | ROLE(STATS) | ROLE(TALLY);
        return;
    }
    bool pools = kind == LS_NORM_POOL || kind == LS_NORM_POOL_GRAD;
    bool adds = !pools && roll(random, 0, 1);
    if (pools) roll_pool(desc, random);
    desc->activation = roll_activation(random, !pools && !adds);
    uint64_t mask = adds && desc->activation != LS_IDENTITY ? ROLE(MASK) : 0;
    desc->roles = ROLE(X) | ROLE(STATS) | ROLE(W) | ROLE(B);
    if (kind == LS_NORM || kind == LS_NORM_POOL) {
        desc->roles |= ROLE(Y) | (adds ? ROLE(RESIDUAL) : 0);
        desc->roles |= maybe(random, pools ? ROLE(INDEX) : mask);
        if (adds) desc->roles |= maybe(random, ROLE(NORM_STATS) | ROLE(NORM_W) | ROLE(NORM_B));
        return;
    }
    desc->roles |=
        ROLE(DY) | mask | (pools ? ROLE(INDEX) : 0) | (adds ? maybe(random, ROLE(DRESIDUAL)) : 0);
    int64_t wanted = roll(random, 0, 4);
    desc->roles |= (wanted != 0 ? ROLE(DX) : 0) | (wanted != 1 ? ROLE(DW) | ROLE(DB) : 0);
}

static void roll_groupnorm(ls_kernel_desc *desc, dice *random) {
    do
        desc->count = roll(random, 1, desc->x.c);
    while (desc->x.c % desc->count);
    desc->norm.eps = 1e-5F;
    if (desc->x.h > 9 && roll(random, 0, 1)) { /* one sample, which threads must share */
        desc->x = desc->y = (ls_shape){1, 2 * desc->x.h + 3, desc->x.w, desc->x.c};
    }
    int64_t wanted = roll(random, 0, 4);
    desc->activation = roll_activation(random, true);
    desc->roles = ROLE(X) | ROLE(W) | ROLE(B) | ROLE(STATS);
    if (desc->kind == LS_GROUPNORM)
        desc->roles |= ROLE(Y);
    else
        desc->roles |=
            ROLE(DY) | (wanted != 0 ? ROLE(DX) : 0) | (wanted != 1 ? ROLE(DW) | ROLE(DB) : 0);
}

static void roll_input(ls_kernel_desc *desc, dice *random) {
    static const ls_dtype stored[] = {LS_U8, LS_U8, LS_U16, LS_F32};
    desc->roles = ROLE(X) | ROLE(TABLE) | ROLE(IDS) | ROLE(CONTROL) | ROLE(Y);
    if (roll(random, 0, 2)) desc->x.c = roll(random, 1, 4);
    desc->y.c = roll(random, 0, 2) ? desc->x.c : ls_round_up(desc->x.c, 8);
    desc->input.stored = stored[roll(random, 0, LS_COUNT(stored) - 1)];
    desc->input.planar = (int32_t)roll(random, 0, 1);
    if (roll(random, 0, 3))
        desc->input.augment =
            (ls_augmentation){(int32_t)roll(random, 0, 1), (int32_t)roll(random, 0, 4),
                              (int32_t)roll(random, 0, 5), roll_real(random, 0, 1)};
}

static void roll_loss(ls_kernel_desc *desc, dice *random) {
    desc->x = desc->y = (ls_shape){roll(random, 1, 40), 1, 1, roll(random, 1, 300)};
    desc->roles = ROLE(X) | ROLE(TARGETS) | ROLE(CONTROL) | ROLE(DX) | ROLE(TALLY);
    desc->loss.kind =
        roll(random, 0, 1) ? LS_CROSS_ENTROPY : (ls_loss_kind)roll(random, 1, LS_FOCAL - 1);
    if (desc->loss.kind != LS_BCE) desc->roles |= maybe(random, ROLE(TABLE));
    if (desc->loss.kind != LS_CROSS_ENTROPY) return;
    desc->loss.smoothing = 0.1F * (float)roll(random, 0, 1);
}

static void roll_pixel_loss(ls_kernel_desc *desc, bool large, dice *random) {
    desc->x = desc->y = (ls_shape){roll(random, 1, 4), roll(random, 1, large ? 90 : 20),
                                   roll(random, 1, large ? 90 : 20), roll(random, 1, 5)};
    desc->roles = ROLE(X) | ROLE(TARGETS) | ROLE(CONTROL) | ROLE(DX) | ROLE(TALLY) | ROLE(OVERLAPS);
    ls_loss *sum = &desc->loss.sum;
    sum->answer = (ls_answer_kind)roll(random, LS_ONE_CLASS, LS_REAL_VALUES);
    while (!sum->terms)
        for (ls_loss_kind kind = 0; kind < LS_LOSS_KINDS; kind++)
            if (kind < LS_FOCAL ? ls_answer_of(kind) == sum->answer : sum->answer != LS_REAL_VALUES)
                sum->terms |= (uint32_t)roll(random, 0, 1) << kind;
    desc->roles |= maybe(random, ROLE(TABLE));
    if (ls_has_term(*sum, LS_CROSS_ENTROPY))
        desc->loss.smoothing = 0.1F * (float)roll(random, 0, 1);
}

static ls_span roll_shard(int64_t blocks, dice *random) {
    int64_t first = 4 * roll(random, 0, 9);
    return (ls_span){first, first + blocks * LS_BLOCK_ELEMENTS};
}

/* For the update, and the two kernels that find its trust. */
static void roll_update(ls_kernel_desc *desc, dice *random) {
    int64_t first_kind = desc->kind == LS_UPDATE ? 0 : LS_LAMB;
    desc->optimizer =
        (ls_optimizer){.shard = roll_shard(desc->count, random),
                       .kind = (ls_optimizer_kind)roll(random, first_kind, LS_OPTIMIZER_KINDS - 1),
                       .momentum = roll(random, 0, 2) ? 0.9F : 0,
                       .eps = 1e-6F,
                       .trust_coefficient = 0.02F,
                       .first_rest = 0.2F,
                       .beta2 = 0.99F,
                       .second_rest = 0.01F};
    desc->optimizer.nesterov = desc->optimizer.momentum != 0 && roll(random, 0, 1);
    desc->roles = ROLE(TABLE) | ROLE(SCALES) | ROLE(VERDICT);
    if (desc->kind != LS_UPDATE) desc->roles |= ROLE(SQUARES);
    if (desc->kind == LS_TRUST) return;
    desc->roles |= ROLE(SUMS) | ROLE(CODES) | ROLE(CONTROL) | ROLE(W) |
                   (ls_moment_count(&desc->optimizer) ? ROLE(MOMENTS) : 0);
}

/* A large one has many rows, or long ones. */
static void roll_grid(ls_grid *grid, bool large, dice *random) {
    *grid = (ls_grid){.rows = roll(random, 1, 9), .width = roll(random, 1, 40)};
    if (large) {
        grid->rows = roll(random, 0, 1) ? roll(random, 3, 8) : roll(random, 300, 400);
        grid->width = 40000 / grid->rows + roll(random, 0, 9);
    }
    grid->columns = roll(random, 0, 3) ? grid->width : 0;
}

/* The kernels that have a count and no shape. */
static ls_kernel_desc roll_flat(ls_kernel_kind kind, bool large, dice *random) {
    static const uint64_t roles[LS_KERNEL_KINDS] = {
        [LS_ACCUMULATE] = ROLE(DW) | ROLE(CODES) | ROLE(CONTROL) | ROLE(SUMS) | ROLE(BOUNDS),
        [LS_CLEAR] = ROLE(SUMS),
        [LS_FIND_PLACES] = ROLE(TALLY) | ROLE(PLACES),
        [LS_ALIGN_TALLIES] = ROLE(TALLY) | ROLE(PLACES),
        [LS_CHECK_STEP] =
            ROLE(CODES) | ROLE(BOUNDS) | ROLE(SCALES) | ROLE(TALLY) | ROLE(CONTROL) | ROLE(VERDICT),
        [LS_BLOCK_SQUARES] = ROLE(TABLE) | ROLE(SUMS) | ROLE(SCALES) | ROLE(CODES) | ROLE(SQUARES),
        [LS_CLIP] = ROLE(SQUARES) | ROLE(VERDICT),
        [LS_AVERAGE] = ROLE(W) | ROLE(CONTROL) | ROLE(VERDICT) | ROLE(AVERAGES),
        [LS_SCRAMBLE] = ROLE(BYTES),
        [LS_DIGEST] = ROLE(BYTES) | ROLE(HASH)};
    ls_kernel_desc desc = {.kind = kind, .roles = roles[kind]};
    if (kind == LS_ACCUMULATE)
        roll_grid(&desc.sums.grid, large, random);
    else if (kind == LS_CLEAR || kind == LS_AVERAGE || ls_has_role(&desc, LS_PLACES))
        desc.count = roll(random, 1, 200) + (large ? 40000 : 0);
    else if (ls_has_role(&desc, LS_BYTES))
        desc.count = 2 * (roll(random, 1, 300) + (large ? 9000 : 0));
    else
        desc.count = roll(random, 1, 3) + (large ? 8 : 0);
    if (kind == LS_ACCUMULATE) {
        desc.gradient.narrow_dw = (int32_t)roll(random, 0, 1);
        desc.sums.rows.first = roll(random, 0, 1) * roll(random, 1, 9); /* a slice */
        desc.sums.rows.end = desc.sums.grid.rows += desc.sums.rows.first;
        desc.sums.grid.rows += roll(random, 0, 1) * roll(random, 1, 9);
    }
    if (kind == LS_BLOCK_SQUARES) desc.optimizer.shard = roll_shard(desc.count, random);
    if (kind == LS_ALIGN_TALLIES) desc.sums.keeps_places = roll(random, 0, 1);
    if (kind == LS_CHECK_STEP) desc.sums.lines = desc.count * roll(random, 1, 60);
    if (kind == LS_CLIP) desc.clip_norm = roll_real(random, 0.1F, 2);
    if (kind >= LS_BLOCK_NORMS && kind <= LS_UPDATE) roll_update(&desc, random);
    return desc;
}

ls_kernel_desc random_desc(ls_kernel_kind kind, bool large, dice *random) {
    if (ls_is_sequence_kernel(kind)) return random_sequence_desc(kind, large, random);
    if (ls_is_general(kind)) return random_general_desc(kind, large, random);
    if (kind >= LS_ACCUMULATE && kind != LS_NORM_COMMIT) return roll_flat(kind, large, random);
    ls_kernel_desc desc = {.kind = kind, .x.n = roll(random, 1, 5)};
    ls_pair size = roll(random, 0, 5) ? roll_pair(random, 1, 9) : (ls_pair){1, 1};
    desc.x = (ls_shape){desc.x.n, size.h, size.w, roll_channels(random)};
    if (large) desc.x = (ls_shape){2, 29, roll(random, 29, 31), roll(random, 39, 41)};
    desc.y = desc.x;
    switch (kind) {
    case LS_INPUT: roll_input(&desc, random); break;
    case LS_FOLD:
    case LS_CONV:
    case LS_CONV_GRAD:
    case LS_CONV_GRAD_WEIGHTS: roll_conv(&desc, random); break;
    case LS_NORM_RECALL:
        desc.roles = ROLE(RUNNING) | ROLE(STATS);
        desc.norm.eps = 1e-3F;
        break;
    case LS_NORM_COMMIT:
        desc.roles = ROLE(TALLY) | ROLE(VERDICT) | ROLE(RUNNING);
        desc.norm.momentum = 0.1F;
        break;
    case LS_GROUPNORM:
    case LS_GROUPNORM_GRAD: roll_groupnorm(&desc, random); break;
    case LS_ACTIVATION:
        desc.activation = roll_activation(random, true);
        desc.roles = ROLE(X) | ROLE(Y) | maybe(random, ROLE(RESIDUAL));
        if (desc.activation == LS_RELU || desc.activation == LS_RELU6)
            desc.roles |= maybe(random, ROLE(MASK));
        break;
    case LS_ACTIVATION_GRAD:
        desc.activation = (ls_activation)roll(random, LS_RELU, LS_SILU);
        desc.roles = ROLE(DY) | ROLE(DX) | (ls_is_smooth(desc.activation) ? ROLE(X) : ROLE(MASK));
        break;
    case LS_MAXPOOL:
    case LS_AVGPOOL:
        roll_pool(&desc, random);
        desc.roles = ROLE(X) | ROLE(Y) | maybe(random, kind == LS_MAXPOOL ? ROLE(INDEX) : 0);
        break;
    case LS_MAXPOOL_GRAD:
    case LS_AVGPOOL_GRAD:
        roll_pool(&desc, random);
        desc.roles = ROLE(DY) | ROLE(DX) | (kind == LS_MAXPOOL_GRAD ? ROLE(INDEX) : 0);
        break;
    case LS_DROPOUT:
        desc.roles = ROLE(X) | ROLE(IDS) | ROLE(CONTROL) | ROLE(Y);
        desc.dropout.p = roll_real(random, 0, 0.9F);
        desc.dropout.layer = (int32_t)roll(random, 0, 50);
        break;
    case LS_TRANSPOSE: desc.roles = ROLE(X) | ROLE(Y); break;
    case LS_MIX:
        desc.x.n = desc.y.n = roll(random, 1, 5);
        desc.roles = ROLE(X) | ROLE(CONTROL) | ROLE(Y);
        break;
    case LS_LOSS: roll_loss(&desc, random); break;
    case LS_PIXEL_LOSS: roll_pixel_loss(&desc, large, random); break;
    default: roll_norm(&desc, random);
    }
    return desc;
}
