/* sequence_cases.c: seeded descriptors and arguments for the kernels that go along a sequence. */
#include "tests/kernels/sequence_cases.h"

#include <math.h>
#include <string.h>

#include "kernels/sequence.h"

#define LSTM_INPUTS (ROLE(X) | ROLE(LENGTHS) | ROLE(W) | ROLE(U))

static uint64_t perhaps(dice *random, uint64_t roles) {
    return roll(random, 0, 2) ? roles : 0;
}

ls_kernel_desc random_sequence_desc(ls_kernel_kind kind, bool large, dice *random) {
    static const uint64_t roles[LS_KERNEL_KINDS] = {
        [LS_FIND_LENGTHS] = ROLE(X) | ROLE(LENGTHS),
        [LS_EMBEDDING] = ROLE(X) | ROLE(LENGTHS) | ROLE(W) | ROLE(Y),
        [LS_EMBEDDING_GRAD] = ROLE(X) | ROLE(LENGTHS) | ROLE(DY) | ROLE(DW),
        [LS_LSTM] = LSTM_INPUTS | ROLE(B) | ROLE(UB) | ROLE(Y) | ROLE(GATES),
        [LS_LSTM_GRAD] = LSTM_INPUTS | ROLE(DY) | ROLE(GATES),
        [LS_SEQUENCE_POOL] = ROLE(X) | ROLE(LENGTHS) | ROLE(NEXT_STATE),
        [LS_SEQUENCE_POOL_GRAD] = ROLE(DY) | ROLE(LENGTHS) | ROLE(NEXT_STATE) | ROLE(DX)};
    ls_kernel_desc desc = {.kind = kind, .roles = roles[kind]};
    desc.x = desc.y = (ls_shape){roll(random, 1, 5), 1, roll(random, 1, 6), roll(random, 1, 21)};
    if (large) desc.x = desc.y = (ls_shape){roll(random, 34, 36), 1, 15, roll(random, 65, 72)};
    desc.sequence.first = roll(random, 0, 2) * desc.x.w;
    desc.sequence.length = desc.sequence.first + roll(random, 1, 2 * desc.x.w);
    if (large) desc.sequence.length = desc.sequence.first + 2 * desc.x.w;
    if (kind <= LS_EMBEDDING_GRAD) {
        desc.x.c = 1;
        desc.count = roll(random, 2, large ? 300 : 9);
        desc.sequence.first_word = (int32_t)(roll(random, 0, 1) * roll(random, 1, 5));
        desc.sequence.words = (int32_t)(desc.sequence.first_word + desc.count + roll(random, 0, 3));
    } else if (kind <= LS_LSTM_GRAD) {
        desc.y.c = large ? roll(random, 65, 80) : roll(random, 1, 19);
        desc.roles |= perhaps(random, ROLE(STATE));
    } else {
        desc.y.w = 1;
        desc.sequence.pooling = (ls_pooling)roll(random, LS_POOL_LAST, LS_POOL_MAX);
    }
    if (kind == LS_LSTM) desc.roles |= perhaps(random, ROLE(NEXT_STATE));
    if (kind == LS_LSTM_GRAD) {
        desc.roles |= large ? ROLE(DX) : perhaps(random, ROLE(DX));
        desc.roles |= perhaps(random, ROLE(DSTATE));
        desc.roles |= perhaps(random, ROLE(DNEXT_STATE));
        if (large || roll(random, 0, 2)) desc.roles |= ROLE(DW) | ROLE(DU) | ROLE(DB);
        desc.sequence.truncation = roll(random, 0, 1) ? 0 : roll(random, 1, 4);
    }
    if (kind == LS_SEQUENCE_POOL)
        desc.roles |= perhaps(random, ROLE(Y)) | (desc.sequence.first ? ROLE(STATE) : 0);
    if (ls_has_role(&desc, LS_DW) || kind == LS_EMBEDDING)
        desc.sequence.adds = (int32_t)roll(random, 0, 1);
    return desc;
}

/* Steps of padding hold NaN, which must reach no output. */
static void spoil_padding(trial *subject, ls_role role, ls_shape shape) {
    const int32_t *lengths = subject->data[LS_LENGTHS];
    for (int64_t i = 0; i < real_count(subject, role); i++) {
        int64_t row = i / shape.c;
        if (row % shape.w >= ls_real_steps(&subject->desc, lengths[row / shape.w]))
            put_real(subject, role, i, NAN);
    }
}

static void shrink(trial *subject, ls_role role, int64_t width) {
    for (int64_t i = 0; i < real_count(subject, role); i++)
        put_real(subject, role, i, get_real(subject, role, i) / sqrtf((float)width));
}

void fill_sequences(trial *subject, dice *random) {
    const ls_kernel_desc *desc = &subject->desc;
    int32_t *tokens = subject->data[LS_X], *lengths = subject->data[LS_LENGTHS];
    int64_t planned = desc->sequence.length;
    for (int64_t n = 0; n < desc->x.n; n++) {
        int64_t length = roll(random, ls_max(0, desc->sequence.first - 1), planned);
        if (desc->kind != LS_FIND_LENGTHS) lengths[n] = (int32_t)length;
        /* Zeros inside a sequence, and tokens that the embedding lacks, are among them. */
        for (int64_t t = 0; desc->kind <= LS_EMBEDDING_GRAD && t < planned; t++)
            tokens[n * planned + t] =
                t < length ? (int32_t)roll(random, -1, desc->sequence.words) : 0;
    }
    if (desc->kind > LS_EMBEDDING_GRAD) spoil_padding(subject, LS_X, desc->x);
    if (desc->kind <= LS_LSTM_GRAD) spoil_padding(subject, LS_DY, desc->y);
    if (ls_has_role(desc, LS_U)) {
        shrink(subject, LS_W, desc->x.c);
        shrink(subject, LS_U, desc->y.c);
    }
    for (int64_t i = 0; desc->kind == LS_SEQUENCE_POOL_GRAD && i < desc->x.n * desc->x.c; i++)
        put_real(subject, LS_NEXT_STATE, i + (i / desc->x.c + 1) * desc->x.c,
                 (float)roll(random, desc->sequence.first, planned - 1));
}

void note_gates(trial *gradient, rig *bench) {
    ls_kernel_desc desc = gradient->desc;
    desc.kind = LS_LSTM;
    desc.roles &= LSTM_INPUTS | ROLE(STATE) | ROLE(GATES);
    desc.roles |= ROLE(B) | ROLE(UB) | ROLE(Y);
    trial forward = make_trial(&desc, &(dice){0});
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (forward.data[role] && gradient->data[role])
            memcpy(forward.data[role], gradient->data[role], (size_t)forward.bytes[role]);
    if (bench)
        assert_true(run_on_rig(bench, &forward, 64 * LS_MIB, 0));
    else
        run_reference(&forward);
    memcpy(gradient->data[LS_GATES], forward.data[LS_GATES], (size_t)forward.bytes[LS_GATES]);
    free_trial(&forward);
}
