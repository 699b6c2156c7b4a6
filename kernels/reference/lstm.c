/* lstm.c: an LSTM, a sample and a step at a time. GATES is [sample][step][note][unit]. */
#include <math.h>
#include <string.h>

#include "kernels/reference/reference.h"
#include "kernels/sequence.h"

typedef struct {
    const ls_kernel_desc *desc;
    void *const *arguments;
    int64_t sample, inputs, units;
    /* Before the step at hand: */
    double hidden[LS_MOST_HIDDEN], cell[LS_MOST_HIDDEN];
} walk;

static float *notes_of(const walk *at, int64_t step) {
    int64_t row = at->sample * at->desc->x.w + step;
    return (float *)at->arguments[LS_GATES] + row * LS_NOTES_PER_UNIT * at->units;
}

static double input_of(const walk *at, int64_t step, int64_t k) {
    return ls_get(at->desc, at->arguments[LS_X],
                  (at->sample * at->desc->x.w + step) * at->inputs + k);
}

static void recall_state(walk *at, int64_t step) {
    const float *state = at->arguments[LS_STATE];
    for (int64_t u = 0; u < at->units; u++) {
        if (step) {
            const float *notes = notes_of(at, step - 1) + u;
            at->cell[u] = notes[LS_CELL * at->units];
            at->hidden[u] = notes[LS_OUTPUT_GATE * at->units] * tanh(at->cell[u]);
        } else {
            at->hidden[u] = state ? state[2 * at->sample * at->units + u] : 0;
            at->cell[u] = state ? state[(2 * at->sample + 1) * at->units + u] : 0;
        }
    }
}

static void clear(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], ls_role role) {
    if (arguments[role]) memset(arguments[role], 0, (size_t)ls_argument_bytes(desc, role));
}

static void step_forward(walk *at, int64_t step) {
    const float *w = at->arguments[LS_W], *u = at->arguments[LS_U];
    const float *b = at->arguments[LS_B], *ub = at->arguments[LS_UB];
    float *notes = notes_of(at, step);
    int64_t units = at->units;
    for (int64_t gate = 0; gate < LS_GATES_PER_UNIT * units; gate++) {
        double sum = (double)b[gate] + ub[gate];
        for (int64_t k = 0; k < at->inputs; k++)
            sum += w[gate * at->inputs + k] * input_of(at, step, k);
        for (int64_t k = 0; k < units; k++)
            sum += u[gate * units + k] * at->hidden[k];
        notes[gate] = (float)(gate / units == LS_CANDIDATE ? tanh(sum) : 1 / (1 + exp(-sum)));
    }
    for (int64_t k = 0; k < units; k++)
        notes[LS_CELL * units + k] =
            (float)(notes[LS_FORGET_GATE * units + k] * at->cell[k] +
                    (double)notes[LS_INPUT_GATE * units + k] * notes[LS_CANDIDATE * units + k]);
}

void ls_reference_lstm(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *lengths = arguments[LS_LENGTHS];
    float *next = arguments[LS_NEXT_STATE];
    walk at = {desc, arguments, .inputs = desc->x.c, .units = desc->y.c};
    clear(desc, arguments, LS_Y);
    clear(desc, arguments, LS_NEXT_STATE);
    for (; at.sample < desc->x.n; at.sample++) {
        int64_t steps = ls_real_steps(desc, lengths[at.sample]);
        recall_state(&at, 0);
        for (int64_t t = 0; t < steps; t++) {
            step_forward(&at, t);
            recall_state(&at, t + 1);
            for (int64_t u = 0; u < at.units; u++)
                ls_put(desc, arguments[LS_Y], (at.sample * desc->x.w + t) * at.units + u,
                       at.hidden[u]);
        }
        for (int64_t u = 0; next && steps == desc->x.w && u < at.units; u++) {
            next[2 * at.sample * at.units + u] = (float)at.hidden[u];
            next[(2 * at.sample + 1) * at.units + u] = (float)at.cell[u];
        }
    }
}

/* Gradients: of the state after the step at hand, and of the step's gates before their curves. */
typedef struct {
    double hidden[LS_MOST_HIDDEN], cell[LS_MOST_HIDDEN], gates[LS_GATES_PER_UNIT * LS_MOST_HIDDEN];
} slopes;

static void through_cell(slopes *d, const walk *at, int64_t step) {
    int64_t units = at->units, row = at->sample * at->desc->x.w + step;
    for (int64_t u = 0; u < units; u++) {
        const float *notes = notes_of(at, step) + u;
        double i = notes[LS_INPUT_GATE * units], f = notes[LS_FORGET_GATE * units];
        double g = notes[LS_CANDIDATE * units], o = notes[LS_OUTPUT_GATE * units];
        double squashed = tanh((double)notes[LS_CELL * units]);
        double dh = d->hidden[u] + ls_get(at->desc, at->arguments[LS_DY], row * units + u);
        double dc = d->cell[u] + dh * o * (1 - squashed * squashed);
        d->gates[LS_INPUT_GATE * units + u] = dc * g * i * (1 - i);
        d->gates[LS_FORGET_GATE * units + u] = dc * at->cell[u] * f * (1 - f);
        d->gates[LS_CANDIDATE * units + u] = dc * i * (1 - g * g);
        d->gates[LS_OUTPUT_GATE * units + u] = dh * squashed * o * (1 - o);
        d->cell[u] = ls_reaches_back(at->desc, step) ? dc * f : 0;
    }
}

static double through_weights(const slopes *d, const walk *at, ls_role role, int64_t k) {
    const float *weights = at->arguments[role];
    int64_t width = role == LS_W ? at->inputs : at->units;
    double sum = 0;
    for (int64_t gate = 0; gate < LS_GATES_PER_UNIT * at->units; gate++)
        sum += d->gates[gate] * weights[gate * width + k];
    return sum;
}

static void step_backward(slopes *d, const walk *at, int64_t step) {
    float *dw = at->arguments[LS_DW], *du = at->arguments[LS_DU], *db = at->arguments[LS_DB];
    int64_t row = at->sample * at->desc->x.w + step;
    through_cell(d, at, step);
    for (int64_t k = 0; k < at->units; k++)
        d->hidden[k] = ls_reaches_back(at->desc, step) ? through_weights(d, at, LS_U, k) : 0;
    for (int64_t k = 0; at->arguments[LS_DX] && k < at->inputs; k++)
        ls_put(at->desc, at->arguments[LS_DX], row * at->inputs + k,
               through_weights(d, at, LS_W, k));
    for (int64_t gate = 0; dw && gate < LS_GATES_PER_UNIT * at->units; gate++) {
        db[gate] += (float)d->gates[gate];
        for (int64_t k = 0; k < at->inputs; k++)
            dw[gate * at->inputs + k] += (float)(d->gates[gate] * input_of(at, step, k));
        for (int64_t k = 0; k < at->units; k++)
            du[gate * at->units + k] += (float)(d->gates[gate] * at->hidden[k]);
    }
}

void ls_reference_lstm_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    static const ls_role sums[] = {LS_DW, LS_DU, LS_DB};
    const int32_t *lengths = arguments[LS_LENGTHS];
    const float *after = arguments[LS_DNEXT_STATE];
    float *before = arguments[LS_DSTATE];
    walk at = {desc, arguments, .inputs = desc->x.c, .units = desc->y.c};
    slopes d = {0};
    clear(desc, arguments, LS_DX);
    for (int i = 0; !desc->sequence.adds && i < LS_COUNT(sums); i++)
        clear(desc, arguments, sums[i]);
    for (; at.sample < desc->x.n; at.sample++) {
        int64_t steps = ls_real_steps(desc, lengths[at.sample]), first = 2 * at.sample * at.units;
        bool goes_on = after && steps == desc->x.w;
        for (int64_t u = 0; u < at.units; u++) {
            d.hidden[u] = goes_on ? after[first + u] : 0;
            d.cell[u] = goes_on ? after[first + at.units + u] : 0;
        }
        for (int64_t t = steps - 1; t >= 0; t--) {
            recall_state(&at, t);
            step_backward(&d, &at, t);
        }
        for (int64_t u = 0; before && u < at.units; u++) {
            before[first + u] = (float)d.hidden[u];
            before[first + at.units + u] = (float)d.cell[u];
        }
    }
}
