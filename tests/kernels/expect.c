/* expect.c: how far a back end's outputs may lie from the reference's. */
#include <stdio.h>

#include "kernels/tally.h"
#include "tests/kernels/trial.h"

const char *describe_kernel(const ls_kernel_desc *desc) {
    static char text[320];
    const ls_shape *x = &desc->x, *y = &desc->y;
    const ls_window *window = &desc->window;
    snprintf(text, sizeof text,
             "%s %dx%dx%dx%d -> %dx%dx%d, window %dx%d stride %dx%d padding %dx%d dilation %dx%d, "
             "depth %d, uneven %dx%d, groups %d, norm group %d, count %d, activation %d, precision "
             "%d, roles %#llx",
             ls_kernel_table[desc->kind].name, (int)x->n, (int)x->h, (int)x->w, (int)x->c,
             (int)y->h, (int)y->w, (int)y->c, (int)window->size.h, (int)window->size.w,
             (int)window->stride.h, (int)window->stride.w, (int)window->padding.h,
             (int)window->padding.w, (int)window->dilation.h, (int)window->dilation.w,
             (int)desc->conv.depth.size, (int)desc->conv.uneven.h, (int)desc->conv.uneven.w,
             (int)desc->conv.groups, (int)desc->norm.group, (int)desc->count, desc->activation,
             desc->precision, (unsigned long long)desc->roles);
    return text;
}

/* Winograd's method needs the most. */
double tolerance_for(const ls_kernel_desc *desc, ls_role role) {
    bool convolves = desc->conv.groups > 0 || desc->kind == LS_MATMUL;
    bool exact_inputs = role == LS_STATS || role == LS_TALLY || role == LS_RUNNING ||
                        role == LS_W || role == LS_MOMENTS || role == LS_AVERAGES;
    if (exact_inputs) return 4e-6;
    bool recurs = ls_has_role(desc, LS_U); /* and may round its factors at every step */
    if (desc->precision == LS_MIXED_BF16) return recurs ? 3e-2 : 1.5e-2;
    if (desc->precision == LS_MIXED_FP16 || (desc->precision == LS_TF32 && (convolves || recurs)))
        return recurs ? 6e-3 : 3e-3;
    return convolves || desc->kind == LS_LSTM_GRAD ? 3e-5 : 1e-5;
}

static void expect_near(const trial *subject, ls_role role, int64_t i, double got, double want,
                        double allowed) {
    if (got == want || fabs(got - want) <= allowed || (isnan(got) && isnan(want))) return;
    fail_msg("%s: role %d, element %lld is %.9g, not %.9g", describe_kernel(&subject->desc), role,
             (long long)i, got, want);
}

static void expect_close_reals(const trial *got, const trial *want, ls_role role) {
    int64_t count = real_count(want, role);
    double squares = 0, tolerance = tolerance_for(&want->desc, role);
    for (int64_t i = 0; i < count; i++) {
        double value = get_real(want, role, i);
        if (isfinite(value)) squares += value * value;
    }
    /* Inputs are about 1, so a smaller output has come by cancellation. */
    double typical = role == LS_STATS ? 1 : fmax(1, sqrt(squares / (double)count));
    if (want->desc.kind == LS_PIXEL_LOSS) typical = 1 / (double)ls_terms_of_sample(&want->desc);
    for (int64_t i = 0; i < count; i++) {
        double value = get_real(want, role, i);
        expect_near(got, role, i, get_real(got, role, i), value,
                    tolerance * (fabs(value) + typical));
    }
}

static void expect_equal_bytes(const trial *got, const trial *want, ls_role role) {
    const uint8_t *ours = got->data[role], *theirs = want->data[role];
    if (memcmp(ours, theirs, (size_t)want->bytes[role]) == 0) return;
    for (int64_t i = 0;; i++)
        if (ours[i] != theirs[i])
            fail_msg("%s: role %d, byte %lld is %d, not %d", describe_kernel(&got->desc), role,
                     (long long)i, ours[i], theirs[i]);
}

static double tally_value(const trial *subject, int64_t i) {
    if (ls_is_loss(subject->desc.kind))
        return ls_exact_value((const ls_exact_sum *)subject->data[LS_TALLY] + i);
    return ls_tally_value(((const ls_tally *)subject->data[LS_TALLY])[i]);
}

static void expect_close_role(const trial *got, const trial *want, ls_role role) {
    const void *ours = got->data[role], *theirs = want->data[role];
    if (holds_reals(&want->desc, role)) {
        expect_close_reals(got, want, role);
    } else if (role == LS_TALLY && want->desc.kind != LS_ALIGN_TALLIES) {
        for (int64_t i = 0; i < (ls_is_loss(want->desc.kind) ? 2 : 2 * want->desc.x.c + 1); i++) {
            double value = tally_value(want, i);
            expect_near(got, role, i, tally_value(got, i), value,
                        tolerance_for(&want->desc, role) * (fabs(value) + (double)want->desc.x.n));
        }
    } else if (role == LS_SQUARES) {
        for (int64_t i = 0; i < want->bytes[role] / 8; i++) {
            double value = ((const double *)theirs)[i];
            expect_near(got, role, i, ((const double *)ours)[i], value, 2e-7 * value);
        }
    } else if (role == LS_VERDICT) {
        const ls_verdict *verdict = ours, *wanted = theirs;
        expect_near(got, role, 0, (double)verdict->apply, (double)wanted->apply, 0);
        expect_near(got, role, 1, verdict->factor, wanted->factor, 1e-6 * wanted->factor);
    } else {
        expect_equal_bytes(got, want, role);
    }
}

static bool is_output(const trial *subject, ls_role role) {
    return subject->data[role] && LS_ROLE_BIT(role) & ls_kernel_table[subject->desc.kind].writes;
}

void expect_close(const trial *got, const trial *want) {
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (is_output(want, role) && role != LS_GATES && role != LS_OVERLAPS)
            expect_close_role(got, want, role);
}

void expect_same_bits(const trial *got, const trial *want) {
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (is_output(want, role)) expect_equal_bytes(got, want, role);
}
