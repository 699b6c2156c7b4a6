/* random.c: follows random numbers until they turn out to be a dropout or stochastic depth.
 *
 * Those alone have a meaning in evaluation, where they are off.
 */
#include "import/operators.h"

ls_term ls_decline_random(ls_importer *self) {
    return ls_decline(self,
                      "uses random numbers for something else than dropout or stochastic depth, so "
                      "it is not known what evaluation should do; take it out of the model");
}

static ls_term mask_of(ls_importer *self, ls_term noise, double kept) {
    ls_term mask = {LS_RANDOM_MASK, LS_TRUTHS, noise.dims, .random = noise.random};
    mask.random.kept = fmin(fmax(kept, 0), 1);
    mask.random.factor = 1;
    return ls_failed(self) ? (ls_term){0} : mask;
}

ls_term ls_floor_of_noise(ls_importer *self, ls_term noise) {
    double least = noise.random.least;
    if (noise.random.width != 1 || least < 0 || least > 1) return ls_decline_random(self);
    return mask_of(self, noise, least);
}

static ls_term dropped(ls_importer *self, ls_term x, ls_term mask) {
    double kept = mask.random.kept, factor = mask.random.factor;
    bool scaled = fabs(kept * factor - 1) < 1e-4;
    if (!scaled && factor != 1) return ls_decline_random(self);
    if (!ls_is_batched(mask.dims))
        return ls_decline(self, "draws once for the whole batch, which would mix samples; draw for "
                                "each sample, as stochastic depth does in its mode 'row'");
    if (*mask.random.used)
        return ls_decline(self, "applies a random mask a second time; draw a new one");
    *mask.random.used = true;
    x = ls_expanded(self, ls_without_fixed_batch(self, x, mask.dims), mask.dims);
    if (kept == 1 || ls_failed(self)) return x;
    ls_dims drawn = ls_with_rank(mask.dims, x.dims.rank), shared = {0};
    for (int axis = 0; axis < drawn.rank; axis++)
        if (drawn.at[axis] != x.dims.at[axis]) shared.at[shared.rank++] = axis;
    const ls_option *options =
        LS_OPTIONS({"p", .number = (float)(1 - kept)}, {"axes", .list = shared},
                   {"unscaled", .number = !scaled});
    return LS_COMPUTE(self, "shared_dropout", options, x);
}

ls_term ls_with_random(ls_importer *self, const char *op, ls_term a, ls_term b) {
    bool first = ls_is_random(a), multiplies = !strcmp(op, "mul");
    ls_term drawn = first ? a : b, other = first ? b : a;
    double number;
    if (!ls_is_filled_with(&number, other) || ls_element_count(other.dims, 2) > 1)
        return drawn.kind == LS_RANDOM_MASK && multiplies ? dropped(self, other, drawn)
                                                          : ls_decline_random(self);
    if (drawn.kind == LS_NOISE && !strcmp(op, "greater")) {
        double below = (number - drawn.random.least) / drawn.random.width;
        return mask_of(self, drawn, first ? 1 - below : below);
    }
    if (drawn.kind == LS_NOISE && !strcmp(op, "add"))
        drawn.random.least += number;
    else if (drawn.kind == LS_RANDOM_MASK && (multiplies || (first && !strcmp(op, "div"))))
        drawn.random.factor *= multiplies ? number : 1 / number;
    else if (drawn.kind == LS_RANDOM_MASK && !strcmp(op, "equal") && number == 0)
        return mask_of(self, drawn, 1 - drawn.random.kept);
    else
        return ls_decline_random(self);
    return drawn;
}

/* ---- Operators ---- */

static ls_term noise_of(ls_importer *self, ls_dims dims, double least, double most) {
    int64_t batch = self->fixed_batch;
    if (batch && dims.rank && !ls_is_batched(dims) && dims.at[0] && dims.at[0] % batch == 0)
        dims.at[0] /= -batch;
    ls_term noise = {LS_NOISE, LS_REALS, dims, .random = {least, .width = most - least}};
    ls_attribute_called(self, "dtype");
    if (!(least < most)) return ls_decline_random(self);
    return LS_SCRATCH(noise.random.used, 1, self) ? noise : (ls_term){0};
}

static ls_term uniform(ls_importer *self, ls_operands of) {
    ls_dims dims =
        of.count ? of.in[0].dims : ls_sizes_of(self, ls_list_attribute(self, "shape"), NULL);
    double least = ls_real_attribute(self, "low", 0);
    return noise_of(self, dims, least, ls_real_attribute(self, "high", 1));
}

static ls_term bernoulli(ls_importer *self, ls_operands of) {
    double kept;
    if (!ls_is_filled_with(&kept, of.in[0])) return ls_decline_random(self);
    return mask_of(self, noise_of(self, of.in[0].dims, 0, 1), kept);
}

/* PyTorch leaves the mode out for attention's dropout, which it writes only in training. */
static ls_term dropout(ls_importer *self, ls_operands of) {
    double p = ls_number_of(self, of.in[1], "its ratio", 0.5);
    if (p == 0 || ls_number_of(self, of.in[2], "its mode", 1) == 0) return of.in[0];
    return LS_COMPUTE(self, "dropout", LS_OPTIONS({"p", .number = p}), of.in[0]);
}

const ls_operator ls_random_operators[] = {
    {LS_OPERATOR("Bernoulli", bernoulli, 1, 1), .only_known = true},
    {LS_OPERATOR("Dropout", dropout, 1, 3)},
    {LS_OPERATOR("RandomUniform", uniform, 0, 0)},
    {LS_OPERATOR("RandomUniformLike", uniform, 1, 1), .only_shape = true},
    {0},
};
