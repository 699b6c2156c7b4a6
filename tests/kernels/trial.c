/* trial.c: seeded arguments for any kernel. */
#include "tests/kernels/trial.h"

#include <stdlib.h>

#include "kernels/activation.h"
#include "kernels/quanta.h"
#include "kernels/random.h"
#include "kernels/reference/reference.h"
#include "kernels/sequence.h"
#include "kernels/tally.h"
#include "tests/kernels/general_cases.h"
#include "tests/kernels/sequence_cases.h"

enum { PARAMETERS = 3 }; /* that the blocks of a table belong to */

int64_t roll(dice *random, int64_t least, int64_t most) {
    return least + ls_below(random->key, random->drawn++, most - least + 1);
}

float roll_real(dice *random, float least, float most) {
    return least + (most - least) * ls_uniform(random->key, random->drawn++);
}

static bool is_activation(ls_role role) {
    return LS_ROLE_BIT(role) &
           (ROLE(X) | ROLE(Y) | ROLE(DX) | ROLE(DY) | ROLE(RESIDUAL) | ROLE(DRESIDUAL));
}

static bool takes_blocks(const ls_kernel_desc *desc) {
    return ls_walks_blocks(desc->kind) || desc->kind == LS_TRUST;
}

bool holds_reals(const ls_kernel_desc *desc, ls_role role) {
    if (ls_is_general(desc->kind)) return role != LS_TABLE;
    if (role == LS_TABLE) return !takes_blocks(desc);
    if (role == LS_TARGETS)
        return desc->loss.kind != LS_CROSS_ENTROPY || desc->loss.sum.answer != LS_ONE_CLASS;
    uint64_t floats = ROLE(W) | ROLE(B) | ROLE(DW) | ROLE(DB) | ROLE(NORM_W) | ROLE(NORM_B) |
                      ROLE(REORDERED) | ROLE(STATS) | ROLE(RUNNING) | ROLE(MOMENTS) | ROLE(U) |
                      ROLE(UB) | ROLE(DU) | ROLE(STATE) | ROLE(NEXT_STATE) | ROLE(DSTATE) |
                      ROLE(DNEXT_STATE) | ROLE(NORM_STATS) | ROLE(AVERAGES);
    return is_activation(role) || LS_ROLE_BIT(role) & floats;
}

static ls_dtype dtype_of(const ls_kernel_desc *desc, ls_role role) {
    if (ls_is_general(desc->kind)) return ls_general_dtype(desc, role);
    if (desc->kind == LS_INPUT && role == LS_X) return desc->input.stored;
    if (role == LS_DW) return ls_dw_dtype(desc);
    return is_activation(role) ? ls_activation_dtype(desc->precision) : LS_F32;
}

int64_t real_count(const trial *subject, ls_role role) {
    return subject->bytes[role] / ls_dtype_bytes(dtype_of(&subject->desc, role));
}

float get_real(const trial *subject, ls_role role, int64_t i) {
    return ls_load(subject->data[role], i, dtype_of(&subject->desc, role));
}

void put_real(trial *subject, ls_role role, int64_t i, float value) {
    ls_store(subject->data[role], i, dtype_of(&subject->desc, role), value);
}

/* Parameters overlap here: each of those that blocks belong to covers all the flat arrays. */
static ls_grid grid_of(const ls_kernel_desc *desc, int64_t parameter) {
    static const int64_t widths[PARAMETERS] = {9, 5003, 200};
    int64_t width = widths[parameter % PARAMETERS];
    int64_t elements = desc->count * LS_BLOCK_ELEMENTS + desc->optimizer.shard.first;
    return (ls_grid){ls_ceil_div(elements, width), width, desc->count % 3 ? width : 0};
}

enum { LINES_APART = 8192 };

static int64_t bytes_for(const ls_kernel_desc *desc, ls_role role) {
    if (takes_blocks(desc) && (role == LS_W || role == LS_SUMS))
        return desc->count * LS_BLOCK_ELEMENTS * 4;
    if (takes_blocks(desc) && role == LS_SCALES) return PARAMETERS * LS_SIZEOF(ls_scale);
    if (takes_blocks(desc) && role == LS_CODES) return (int64_t)PARAMETERS * LINES_APART;
    return ls_argument_bytes(desc, role == LS_REORDERED ? LS_W : role);
}

static bool needs_grid(const ls_kernel_desc *desc) {
    switch (desc->kind) {
    case LS_NORM:
    case LS_NORM_GRAD:
    case LS_NORM_POOL:
    case LS_NORM_POOL_GRAD:
    case LS_GROUPNORM_GRAD:
    case LS_ACTIVATION:
    case LS_ACTIVATION_GRAD:
    case LS_ELEMENTWISE:
    case LS_MAXPOOL: return true;
    default: return false;
    }
}

/* Whether element `i` is a variance or the like. */
static bool is_positive(const trial *subject, ls_role role, int64_t i) {
    const ls_kernel_desc *desc = &subject->desc;
    if (ls_is_general(desc->kind)) return role == LS_STATS;
    if (role == LS_STATS || role == LS_NORM_STATS)
        return desc->kind == LS_GROUPNORM_GRAD ? i % 2 : i / desc->x.c % 2;
    if (role == LS_RUNNING || role == LS_MOMENTS) return 2 * i >= real_count(subject, role);
    return ls_is_loss(desc->kind) && role != LS_X;
}

static void fill_reals(trial *subject, ls_role role, dice *random) {
    const ls_kernel_desc *desc = &subject->desc;
    int64_t count = real_count(subject, role);
    float reach = role == LS_X && (needs_grid(desc) || ls_is_loss(desc->kind)) ? 7 : 1.75F;
    if (role == LS_REORDERED) reach /= sqrtf((float)count / (float)desc->y.c);
    for (int64_t i = 0; i < count; i++) {
        float value = is_positive(subject, role, i) ? roll_real(random, 0.25F, 1)
                                                    : roll_real(random, -reach, reach);
        if (needs_grid(desc)) value = roundf(4 * value) / 4;
        if (role == LS_TARGETS && !roll(random, 0, 9)) value = NAN; /* it is ignored */
        ls_dtype dtype = dtype_of(desc, role);
        if (dtype == LS_U8 || dtype == LS_U16 || dtype == LS_I32)
            value = (float)roll(random, 0, dtype == LS_U8 ? 255 : 300);
        put_real(subject, role, i, value);
    }
}

/* Some blocks are short, and leave a gap. */
static void fill_blocks(trial *subject, dice *random) {
    ls_block *blocks = subject->data[LS_TABLE];
    for (int64_t b = 0; b < subject->desc.count; b++)
        blocks[b] = (ls_block){
            subject->desc.optimizer.shard.first + b * LS_BLOCK_ELEMENTS,
            (int32_t)(roll(random, 0, 1) ? LS_BLOCK_ELEMENTS : roll(random, 1, LS_BLOCK_ELEMENTS)),
            (int32_t)(subject->desc.kind == LS_TRUST ? b * PARAMETERS / subject->desc.count
                                                     : b % PARAMETERS)};
}

static void fill_mask(trial *subject, dice *random) {
    uint8_t *mask = subject->data[LS_MASK];
    int64_t channels = subject->desc.y.c, pitch = ls_mask_pitch(channels);
    for (int64_t i = 0; i < subject->bytes[LS_MASK]; i++)
        mask[i] = (uint8_t)roll(random, 0, (1 << ls_min(8, channels - i % pitch * 8)) - 1);
}

/* Each winner is a tap inside the image. */
static void fill_index(trial *subject, dice *random) {
    const ls_kernel_desc *desc = &subject->desc;
    for (int64_t i = 0; i < ls_elements(desc->y); i++) {
        int64_t tap;
        do
            tap = roll(random, 0, ls_taps(desc) - 1);
        while (ls_pixel_under(desc, i / desc->y.c, tap) < 0);
        ls_store(subject->data[LS_INDEX], i, ls_index_dtype(&desc->window), (float)tap);
    }
}

static void fill_tally(trial *subject, dice *random) {
    ls_kernel_kind kind = subject->desc.kind;
    void *data = memset(subject->data[LS_TALLY], 0, (size_t)subject->bytes[LS_TALLY]);
    if (kind == LS_CHECK_STEP) ((ls_totals *)data)->failures = roll(random, 0, 9) == 0;
    if (kind == LS_CHECK_STEP || ls_is_loss(kind)) {
        bool finite = ls_is_loss(kind) || roll(random, 0, 9);
        ls_exact_add(data, finite ? roll_real(random, 1, 4) : NAN);
        ls_exact_add((ls_exact_sum *)data + 1, roll_real(random, 1, 4));
        return;
    }
    int reach = ls_has_role(&subject->desc, LS_PLACES) ? 60 : 0;
    for (int64_t i = 0; i < subject->bytes[LS_TALLY] / LS_SIZEOF(ls_tally); i++)
        ((ls_tally *)data)[i] =
            ls_tally_of(ldexp(roll_real(random, 1, 4), (int)roll(random, -reach, 0)));
}

static ls_scale roll_scale(const ls_kernel_desc *desc, int64_t i, dice *random) {
    return (ls_scale){.first = i ? desc->optimizer.shard.first : 0,
                      .first_line =
                          i * (takes_blocks(desc) ? LINES_APART : desc->sums.lines / desc->count),
                      .grid = grid_of(desc, i),
                      .frozen = i == 2,
                      .first_correction = roll_real(random, 1, 3),
                      .second_correction = roll_real(random, 1, 3),
                      .rate = roll_real(random, 0.5F, 1),
                      .weight_decay = 0.05F * (float)roll(random, 0, 2),
                      .trust = roll_real(random, 0.5F, 1)};
}

/* Beside these codes most bounds are served, and a few are too high or too low. */
static uint8_t roll_bound(const trial *subject, dice *random) {
    if (!roll(random, 0, 2 * subject->bytes[LS_BOUNDS])) return (uint8_t)roll(random, 122, 255);
    return (uint8_t)roll(random, 110, 123);
}

static ls_mixing roll_mixing(ls_shape x, dice *random) {
    if (!roll(random, 0, 3)) return (ls_mixing){0};
    int32_t top = (int32_t)roll(random, 0, x.h), left = (int32_t)roll(random, 0, x.w);
    return (ls_mixing){roll_real(random, 0, 1),
                       roll_real(random, 0, 1),
                       top,
                       (int32_t)roll(random, top, x.h),
                       left,
                       (int32_t)roll(random, left, x.w)};
}

static void fill_element(trial *subject, ls_role role, int64_t i, dice *random) {
    void *data = subject->data[role];
    switch (role) {
    case LS_IDS: ((int64_t *)data)[i] = roll(random, 0, LS_TOO_LARGE); break;
    case LS_TARGETS: /* a pixel's may be ignored */
        ((int32_t *)data)[i] =
            (int32_t)roll(random, -(subject->desc.kind == LS_PIXEL_LOSS), subject->desc.x.c - 1);
        break;
    case LS_SUMS: ((int32_t *)data)[i] = (int32_t)roll(random, INT32_MIN, INT32_MAX); break;
    case LS_HASH:
    case LS_BYTES: ((uint8_t *)data)[i] = (uint8_t)roll(random, 0, 255); break;
    case LS_SQUARES: ((double *)data)[i] = roll_real(random, 0, 2); break;
    case LS_BOUNDS: ((uint8_t *)data)[i] = roll_bound(subject, random); break;
    case LS_CODES: /* quanta from 2^-32, which clamp some gradients */
        ((uint8_t *)data)[i] = (uint8_t)roll(random, 118, 121);
        break;
    case LS_PLACES: ((uint8_t *)data)[i] = (uint8_t)(LS_UNITS_PLACE + roll(random, 0, 1)); break;
    case LS_VERDICT:
        *(ls_verdict *)data = (ls_verdict){roll(random, 0, 5) > 0, roll_real(random, 0.5F, 1)};
        break;
    case LS_SCALES: ((ls_scale *)data)[i] = roll_scale(&subject->desc, i, random); break;
    default:
        *(ls_control *)data = (ls_control){.key = (uint64_t)roll(random, 0, LS_TOO_LARGE),
                                           .learning_rate = 0.1F,
                                           .loss_factor = 0.75F,
                                           .sample_weight = 1.25,
                                           .unscale = 0.5F,
                                           .level_shift = 1,
                                           .average_share = 0.25F,
                                           .mixing = roll_mixing(subject->desc.x, random),
                                           .assumed_weight = 96};
    }
}

static void fill(trial *subject, ls_role role, dice *random) {
    static const int64_t sizes[LS_ROLES] = {[LS_IDS] = 8,
                                            [LS_TARGETS] = 4,
                                            [LS_SUMS] = 4,
                                            [LS_SQUARES] = 8,
                                            [LS_BYTES] = 1,
                                            [LS_HASH] = 1,
                                            [LS_BOUNDS] = 1,
                                            [LS_CODES] = 1,
                                            [LS_PLACES] = 1,
                                            [LS_VERDICT] = sizeof(ls_verdict),
                                            [LS_SCALES] = sizeof(ls_scale),
                                            [LS_CONTROL] = sizeof(ls_control)};
    if (holds_reals(&subject->desc, role))
        fill_reals(subject, role, random);
    else if (subject->desc.kind == LS_GATHER)
        fill_gather_table(subject, random);
    else if (role == LS_TABLE)
        fill_blocks(subject, random);
    else if (role == LS_MASK)
        fill_mask(subject, random);
    else if (role == LS_INDEX)
        fill_index(subject, random);
    else if (role == LS_TALLY)
        fill_tally(subject, random);
    else
        for (int64_t i = 0; i < subject->bytes[role] / sizes[role]; i++)
            fill_element(subject, role, i, random);
}

/* Whether the kernel reads it: an input, or an output that is added to or moved. */
static bool is_read(const ls_kernel_desc *desc, ls_role role) {
    if (role == LS_LENGTHS || role == LS_GATES) return false; /* sequence_cases.c fills these */
    return ls_updates_role(desc, role) || !(LS_ROLE_BIT(role) & ls_kernel_table[desc->kind].writes);
}

trial make_trial(const ls_kernel_desc *desc, dice *random) {
    trial made = {.desc = *desc};
    settle_general_types(&made.desc);
    for (ls_role role = 0; role < LS_ROLES; role++) {
        if (!ls_has_role(desc, role)) continue;
        made.bytes[role] = bytes_for(&made.desc, role);
        made.data[role] = malloc((size_t)made.bytes[role]);
        assert_non_null(made.data[role]);
        memset(made.data[role], 0xff, (size_t)made.bytes[role]);
        if (is_read(desc, role)) fill(&made, role, random);
    }
    if (ls_is_sequence_kernel(desc->kind)) fill_sequences(&made, random);
    return made;
}

trial copy_trial(const trial *original) {
    trial copy = *original;
    for (ls_role role = 0; role < LS_ROLES; role++) {
        if (!original->data[role]) continue;
        copy.data[role] = malloc((size_t)copy.bytes[role]);
        assert_non_null(copy.data[role]);
        memcpy(copy.data[role], original->data[role], (size_t)copy.bytes[role]);
    }
    return copy;
}

void free_trial(trial *subject) {
    for (ls_role role = 0; role < LS_ROLES; role++)
        free(subject->data[role]);
}

void run_reference(trial *subject) {
    ls_reference_loops[subject->desc.kind](&subject->desc, subject->data);
}
