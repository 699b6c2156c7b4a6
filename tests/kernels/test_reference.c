/* test_reference.c: the reference against outside truth, since it judges every other back end.
 *
 * Gradients are held to finite differences of the forward kernels, and optimizers to the formulas
 * in PyTorch's manual, written out again in doubles.
 */
#include <math.h>

#include "kernels/reference/reference.h"
#include "tests/kernels/cases.h"

enum { CASES = 12, PROBES = 6 };

/* A gradient kernel, and the forward kernel that it belongs to. */
typedef struct {
    ls_kernel_kind backward, forward;
    uint64_t forward_roles; /* besides X, Y and those that the gradient reads */
} pairing;

/* The forward pass that a gradient's descriptor implies, with arguments for both. */
static trial make_both(const pairing *pair, dice *random) {
    ls_kernel_desc desc;
    do
        desc = random_desc(pair->backward, false, random);
    while (desc.norm.eps > 0 && desc.x.h * desc.x.w < 6); /* too curved for a difference */
    desc.roles |= ROLE(X) | ROLE(Y) | pair->forward_roles;
    desc.gradient.adds_to_dx = false;
    if (desc.roles & (ROLE(DRESIDUAL) | ROLE(MASK)) && desc.kind == LS_NORM_GRAD)
        desc.roles |= ROLE(RESIDUAL);
    trial both = make_trial(&desc, random);
    for (int64_t i = 0; i < real_count(&both, LS_X); i++) /* off the grid, and so off the kinks */
        put_real(&both, LS_X, i, roll_real(random, -7, 7));
    for (int64_t i = 0; i < real_count(&both, LS_RESIDUAL); i++)
        put_real(&both, LS_RESIDUAL, i, roll_real(random, -1, 1));
    for (int64_t i = 0; i < real_count(&both, LS_W); i++)
        put_real(&both, LS_W, i, roll_real(random, 0.5F, 1.5F) * (i % 2 ? -1.0F : 1.0F));
    return both;
}

static void run_as(const trial *both, ls_kernel_kind kind) {
    ls_kernel_desc desc = both->desc;
    desc.kind = kind;
    ls_reference_loops[kind](&desc, both->data);
}

/* The sum of Y weighted by DY, whose gradients are what the backward kernel should give. */
static double objective(const trial *both, const pairing *pair) {
    if (both->data[LS_TALLY] && both->desc.norm.group) run_as(both, LS_NORM_MEASURE);
    run_as(both, pair->forward);
    double sum = 0;
    for (int64_t i = 0; i < real_count(both, LS_Y); i++)
        sum += (double)get_real(both, LS_Y, i) * get_real(both, LS_DY, i);
    return sum;
}

static double loss_objective(const trial *both, const pairing *pair) {
    ls_exact_sum *tally = both->data[LS_TALLY];
    tally[0] = (ls_exact_sum){0};
    run_as(both, pair->forward);
    return ls_exact_value(tally) * ((const ls_control *)both->data[LS_CONTROL])->loss_factor;
}

typedef double objective_function(const trial *both, const pairing *pair);

/* A step that straddles a kink gives a wrong slope, and a small one a noisy slope, so a gradient
 * passes if any step agrees with it, to both sides or to one. */
static void probe(trial *both, const pairing *pair, objective_function *function, ls_role input,
                  const trial *gradients, ls_role gradient, dice *random) {
    for (int k = 0; gradients->data[gradient] && k < PROBES; k++) {
        int64_t i = roll(random, 0, real_count(both, input) - 1);
        float value = get_real(both, input, i);
        double claimed = get_real(gradients, gradient, i), here = function(both, pair), slope = 0;
        bool agrees = false;
        for (int exponent = -6; !agrees && exponent >= -12; exponent -= 2) {
            float step = ldexpf(1, exponent);
            put_real(both, input, i, value + step);
            double above = (function(both, pair) - here) / step;
            put_real(both, input, i, value - step);
            double below = (here - function(both, pair)) / step;
            slope = (above + below) / 2;
            double error =
                fmin(fabs(slope - claimed), fmin(fabs(above - claimed), fabs(below - claimed)));
            agrees = error <= 0.003 * (fabs(claimed) + 0.3);
        }
        put_real(both, input, i, value);
        if (!agrees)
            fail_msg("%s: role %d, element %lld is %g, but differences give %g",
                     describe_kernel(&both->desc), gradient, (long long)i, claimed, slope);
    }
}

static void test_gradient(void **state) {
    const pairing *pair = *state;
    dice random = {.key = pair->backward};
    for (int i = 0; i < CASES; i++) {
        trial both = make_both(pair, &random);
        objective(&both, pair);
        run_as(&both, pair->backward);
        const ls_role inputs[][2] = {{LS_X, LS_DX},
                                     {LS_RESIDUAL, LS_DRESIDUAL},
                                     {both.data[LS_REORDERED] ? LS_REORDERED : LS_W, LS_DW},
                                     {LS_B, LS_DB}};
        for (int k = 0; k < LS_COUNT(inputs); k++)
            probe(&both, pair, objective, inputs[k][0], &both, inputs[k][1], &random);
        free_trial(&both);
    }
}

static void test_loss_gradient(void **state) {
    (void)state;
    dice random = {0};
    for (int i = 0; i < 8 * CASES; i++) {
        const pairing pair = {.forward = i % 2 ? LS_PIXEL_LOSS : LS_LOSS};
        ls_kernel_desc desc = random_desc(pair.forward, false, &random);
        desc.x.h = desc.y.h = ls_min(desc.x.h, 2); /* so that a pixel's gradient is not tiny */
        desc.x.w = desc.y.w = ls_min(desc.x.w, 2);
        desc.x.c = desc.y.c = roll(&random, 2, 5);
        /* With the targets' scales, the loss that is reported is not the one that is followed. */
        if (ls_answer_in(&desc) == LS_REAL_VALUES) desc.roles &= ~ROLE(TABLE);
        trial both = make_trial(&desc, &random);
        run_reference(&both);
        trial gradients = copy_trial(&both);
        probe(&both, &pair, loss_objective, LS_X, &gradients, LS_DX, &random);
        free_trial(&gradients);
        free_trial(&both);
    }
}

/* One weight, as torch.optim describes it. */
typedef struct {
    double weight, velocity, mean, square;
} textbook;

static void textbook_step(textbook *state, const ls_optimizer *optimizer, float decay,
                          double gradient, double rate, int t) {
    if (optimizer->kind == LS_ADAMW)
        state->weight -= rate * decay * state->weight;
    else
        gradient += decay * state->weight;
    if (optimizer->kind == LS_SGD) {
        state->velocity = t == 1 ? gradient : optimizer->momentum * state->velocity + gradient;
        state->weight -=
            rate * (optimizer->nesterov ? gradient + optimizer->momentum * state->velocity
                                        : state->velocity);
        return;
    }
    state->mean = 0.9 * state->mean + 0.1 * gradient;
    state->square = 0.999 * state->square + 0.001 * gradient * gradient;
    state->weight -=
        rate * state->mean / (1 - pow(0.9, t)) / (sqrt(state->square / (1 - pow(0.999, t))) + 1e-8);
}

static void follow_textbook(ls_optimizer optimizer, float decay, int exponent) {
    enum { WEIGHTS = 8, STEPS = 20 };
    dice random = {.key = optimizer.kind};
    float weights[WEIGHTS], moments[2 * WEIGHTS] = {0};
    int32_t sums[WEIGHTS];
    textbook wanted[WEIGHTS];
    for (int i = 0; i < WEIGHTS; i++)
        wanted[i] = (textbook){.weight = weights[i] = roll_real(&random, -1, 1)};
    optimizer.shard = (ls_span){0, WEIGHTS};
    optimizer.first_rest = 0.1F;
    optimizer.beta2 = 0.999F;
    optimizer.second_rest = 0.001F;
    optimizer.eps = 1e-8F;
    ls_kernel_desc desc = {.kind = LS_UPDATE, .count = 1, .optimizer = optimizer};
    ls_block block = {.count = WEIGHTS};
    ls_verdict verdict = {.apply = true, .factor = 0.5F};
    for (int t = 1; t <= STEPS; t++) {
        ls_control control = {.learning_rate = roll_real(&random, 0.01F, 0.1F)};
        ls_scale scale = {.grid = {1, WEIGHTS, 0},
                          .rate = 1,
                          .weight_decay = decay,
                          .first_correction = (float)(1 / (1 - pow(0.9, t))),
                          .second_correction = (float)(1 / sqrt(1 - pow(0.999, t)))};
        for (int i = 0; i < WEIGHTS; i++) {
            sums[i] = (int32_t)roll(&random, -(1 << 20), 1 << 20);
            textbook_step(&wanted[i], &optimizer, decay, ldexp(sums[i], exponent) * verdict.factor,
                          control.learning_rate, t);
        }
        ls_reference_update(
            &desc, (void *[LS_ROLES]){[LS_TABLE] = &block,
                                      [LS_SUMS] = sums,
                                      [LS_SCALES] = &scale,
                                      [LS_CODES] = (uint8_t[]){0, (uint8_t)(150 + exponent)},
                                      [LS_CONTROL] = &control,
                                      [LS_VERDICT] = &verdict,
                                      [LS_W] = weights,
                                      [LS_MOMENTS] = ls_moment_count(&optimizer) ? moments : NULL});
    }
    for (int i = 0; i < WEIGHTS; i++)
        assert_true(fabs(weights[i] - wanted[i].weight) < 2e-6);
}

static void test_optimizers_follow_pytorch(void **state) {
    (void)state;
    static const ls_optimizer optimizers[] = {
        {.kind = LS_SGD},
        {.kind = LS_SGD, .momentum = 0.9F},
        {.kind = LS_SGD, .momentum = 0.8F, .nesterov = true},
        {.kind = LS_ADAM},
        {.kind = LS_ADAMW},
    };
    for (int i = 0; i < LS_COUNT(optimizers); i++) {
        follow_textbook(optimizers[i], 0.1F, -20);
        follow_textbook(optimizers[i], 0, -45); /* where Adam's eps matters */
    }
}

int main(void) {
    static pairing pairs[] = {
        {LS_CONV_GRAD, LS_CONV, 0},
        {LS_CONV_GRAD_WEIGHTS, LS_CONV, ROLE(REORDERED) | ROLE(B)},
        {LS_NORM_GRAD, LS_NORM, ROLE(TALLY)},
        {LS_NORM_POOL_GRAD, LS_NORM_POOL, ROLE(TALLY)},
        {LS_GROUPNORM_GRAD, LS_GROUPNORM, 0},
        {LS_ACTIVATION_GRAD, LS_ACTIVATION, 0},
        {LS_MAXPOOL_GRAD, LS_MAXPOOL, 0},
        {LS_AVGPOOL_GRAD, LS_AVGPOOL, 0},
    };
    struct CMUnitTest tests[2 + LS_COUNT(pairs)] = {
        cmocka_unit_test(test_loss_gradient), cmocka_unit_test(test_optimizers_follow_pytorch)};
    for (int i = 0; i < LS_COUNT(pairs); i++)
        tests[2 + i] = (struct CMUnitTest){.name = ls_kernel_table[pairs[i].backward].name,
                                           .test_func = test_gradient,
                                           .initial_state = &pairs[i]};
    return cmocka_run_group_tests_name("reference", tests, NULL, NULL);
}
