/* lstm.c: an LSTM and its gradient, with no arithmetic on padding.
 *
 * Samples take their places in order of length, so those that are still running at a step come
 * first. Each real step of each sample is then a row, step after step, and one product serves them
 * all wherever the recurrence allows it. Threads share the columns of a product, never its sums,
 * so their number changes no bit.
 *
 * A row of GATES is the four gates of one vector of units, then of the next, and at its end the
 * cells. The second factor of every product lies in panels: [panel][depth][PANEL].
 */
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/sequence.h"

enum {
    ROWS_AT_ONCE = 96,
    DEPTH_AT_ONCE = 256
};                            /* of a first factor, to stay in the second cache */
enum { FLOPS_PER_PASS = 16 }; /* take as long as passing over a float */

typedef struct {
    const ls_call *call;
    int64_t inputs, units;
    int64_t padded, pitch; /* units in whole vectors, and floats in a row of GATES */
    int64_t rows, steps;   /* that are not padding */
    int64_t step;          /* at hand */
    float *gates;

    /* In the workspace: */
    int32_t *sample_at; /* each place */
    int32_t *starts;    /* each step's first row, and then the number of rows */
    float *x;           /* rows of X, or for the gradient its panels and then rows of DX */
    float *hidden[2];   /* [place][padded] by turns; for the gradient, of the hidden and the cell */
    float *dgates;      /* rows in the order of the weights' rows */
    float *earlier;     /* panels of the hidden state before each row */
    float *turned;      /* for each thread, a block of dgates transposed */
} recurrence;

static int64_t in_panels(int64_t columns) {
    return ls_round_up(columns, PANEL);
}

static float *take_floats(char *workspace, int64_t *used, int64_t floats) {
    int64_t at = *used;
    *used += ls_times(whole_lines(floats), 4);
    return workspace ? (float *)(void *)(workspace + at) : NULL;
}

/* Returns the bytes of workspace. */
static int64_t lay_out_recurrence(recurrence *job, const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    int64_t padded = ls_round_up(desc->y.c, LANES), rows = ls_times(desc->x.n, desc->x.w), used = 0;
    char *workspace = call->arguments ? call->arguments[LS_WORKSPACE] : NULL;
    *job = (recurrence){call, desc->x.c, desc->y.c, padded, .pitch = LS_NOTES_PER_UNIT * padded};
    job->sample_at = (int32_t *)take_floats(workspace, &used, desc->x.n);
    job->starts = (int32_t *)take_floats(workspace, &used, desc->x.w + 2);
    job->x = take_floats(workspace, &used, ls_times(rows, in_panels(job->inputs)));
    for (int i = 0; i < 2; i++)
        job->hidden[i] = take_floats(workspace, &used, desc->x.n * padded);
    if (desc->kind == LS_LSTM) return used;
    job->dgates = take_floats(workspace, &used, ls_times(rows, LS_GATES_PER_UNIT * job->units));
    job->earlier = take_floats(workspace, &used, ls_times(rows, in_panels(job->units)));
    job->turned =
        take_floats(workspace, &used, call->threads * (int64_t)ROWS_AT_ONCE * DEPTH_AT_ONCE);
    return used;
}

static int64_t recurrence_workspace(const ls_call *call) {
    recurrence job;
    return lay_out_recurrence(&job, call);
}

static int64_t running_at(const recurrence *job, int64_t step) {
    return step < job->steps ? job->starts[step + 1] - job->starts[step] : 0;
}

static int32_t steps_of_sample(const recurrence *job, int64_t sample) {
    const int32_t *lengths = job->call->arguments[LS_LENGTHS];
    return ls_real_steps(job->call->desc, lengths[sample]);
}

static recurrence begin_recurrence(const ls_call *call) {
    recurrence job;
    lay_out_recurrence(&job, call);
    job.gates = call->arguments[LS_GATES];
    int64_t running = 0;
    for (int32_t sample = 0; sample < call->desc->x.n; sample++) {
        int32_t steps = steps_of_sample(&job, sample);
        if (!steps) continue;
        int64_t place = running++;
        for (; place && steps_of_sample(&job, job.sample_at[place - 1]) < steps; place--)
            job.sample_at[place] = job.sample_at[place - 1];
        job.sample_at[place] = sample;
    }
    for (job.starts[0] = 0; running;) {
        job.starts[++job.steps] = (int32_t)(job.rows += running);
        while (running && steps_of_sample(&job, job.sample_at[running - 1]) == job.steps)
            running--;
    }
    return job;
}

/* Where an activation has a place's step, counted in steps. */
static int64_t position_of(const recurrence *job, int64_t step, int64_t place) {
    return job->sample_at[place] * job->call->desc->x.w + step;
}

/* Half 0 is the hidden values and half 1 the cell's. NULL if the argument is not given. */
static float *state_of(const recurrence *job, ls_role role, int64_t place, int half) {
    float *state = job->call->arguments[role];
    return state ? state + (2 * (int64_t)job->sample_at[place] + half) * job->units : NULL;
}

INLINE vec load_or_zero(const float *from, int64_t i, int count) {
    return from ? load_floats(from + i, count) : splat(0);
}

static void clear_argument(const ls_call *call, ls_role role) {
    if (call->arguments[role])
        memset(call->arguments[role], 0, (size_t)ls_argument_bytes(call->desc, role));
}

static void clear_padded_steps(const recurrence *job, ls_role role, int64_t channels, int part,
                               int parts) {
    const ls_shape *x = &job->call->desc->x;
    for (int64_t n = part; job->call->arguments[role] && n < x->n; n += parts) {
        int64_t steps = steps_of_sample(job, n);
        memset(elements_from(job->call->arguments[role], (n * x->w + steps) * channels), 0,
               (size_t)((x->w - steps) * channels) * sizeof(element));
    }
}

static void share_out(const recurrence *job, ls_task *task, int64_t rows, int64_t depth) {
    int64_t flops = 2 * rows * depth * LS_GATES_PER_UNIT * job->units;
    ls_parallel(ls_parts(job->call->threads, flops / FLOPS_PER_PASS), task, job);
}

/* Some `columns` of a product whose B is in panels of `panel_depth`. They start a panel. */
static void multiply_panels(matrix_product whole, int64_t panel_depth, ls_span columns) {
    matrix_product piece = whole;
    piece.a_step = 1;
    piece.b_step = PANEL;
    for (int64_t row = 0; row < whole.rows; row += ROWS_AT_ONCE)
        for (int64_t column = columns.first; column < columns.end; column += PANEL) {
            piece.rows = ls_min(ROWS_AT_ONCE, whole.rows - row);
            piece.columns = ls_min(PANEL, columns.end - column);
            piece.a = whole.a + row * whole.a_row;
            piece.b = whole.b + column * panel_depth;
            piece.c = whole.c + row * whole.c_row + column;
            multiply(&piece);
        }
}

static ls_span share_in_blocks(int64_t count, int64_t block, int part, int parts) {
    ls_span blocks = ls_share(ls_ceil_div(count, block), part, parts);
    return (ls_span){blocks.first * block, ls_min(blocks.end * block, count)};
}

INLINE float *panel_spot(float *panels, int64_t depth, int64_t k, int64_t column) {
    return panels + (column - column % PANEL) * depth + k * PANEL + column % PANEL;
}

INLINE vec squash(vec x) {
    return 2 * sigmoid(2 * x) - 1;
}

/* ---- Reordering: the panels of W, and then those of U ---- */

static int64_t reordered_floats(const ls_kernel_desc *desc, int64_t width) {
    if (desc->kind == LS_REORDER_FOR_LSTM || desc->kind == LS_LSTM)
        return LS_GATES_PER_UNIT * ls_round_up(desc->y.c, LANES) * width;
    return LS_GATES_PER_UNIT * desc->y.c * in_panels(width);
}

int64_t reordered_lstm_bytes(const ls_kernel_desc *desc) {
    return 4 * (reordered_floats(desc, desc->x.c) + reordered_floats(desc, desc->y.c));
}

static float *panels_of(const ls_call *call, ls_role role) {
    float *reordered = call->arguments[LS_REORDERED];
    return role == LS_W ? reordered : reordered + reordered_floats(call->desc, call->desc->x.c);
}

static void reorder_units(const ls_call *call, ls_role role, int64_t first, int64_t gate) {
    int64_t units = call->desc->y.c, width = role == LS_W ? call->desc->x.c : units;
    int count = lanes_below(units, first);
    const float *rows = (const float *)call->arguments[role] + (gate * units + first) * width;
    float *panels = panels_of(call, role);
    if (call->desc->kind == LS_REORDER_FOR_LSTM) {
        float *to = panel_spot(panels, width, 0, LS_GATES_PER_UNIT * first + gate * LANES);
        for (int64_t k = 0; count < LANES && k < width; k++)
            store_floats(to + k * PANEL, splat(0), LANES);
        transpose(to, PANEL, rows, width, count, width);
        return;
    }
    for (int64_t c = 0; c < width; c += LANES)
        for (int64_t r = 0; r < count; r++)
            store_floats(panel_spot(panels, LS_GATES_PER_UNIT * units, gate * units + first + r, c),
                         load_floats(rows + r * width + c, lanes_below(width, c)), LANES);
}

static void reorder_lstm_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    ls_span units = share_in_blocks(call->desc->y.c, LANES, part, parts);
    for (int64_t first = units.first; first < units.end; first += LANES)
        for (int gate = 0; gate < LS_GATES_PER_UNIT; gate++) {
            reorder_units(call, LS_W, first, gate);
            reorder_units(call, LS_U, first, gate);
        }
}

static void reorder_lstm(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, reordered_lstm_bytes(call->desc) / 4), reorder_lstm_task,
                call);
}

/* ---- Forward ---- */

static void gather_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    const ls_call *call = job->call;
    bool forward = call->desc->kind == LS_LSTM;
    for (int64_t t = part; (forward || call->arguments[LS_DW]) && t < job->steps; t += parts)
        for (int64_t place = 0, row = job->starts[t]; row < job->starts[t + 1]; place++, row++) {
            const element *x =
                elements_from(call->arguments[LS_X], position_of(job, t, place) * job->inputs);
            for (int64_t c = 0; c < job->inputs; c += LANES)
                store_floats(forward ? job->x + row * in_panels(job->inputs) + c
                                     : panel_spot(job->x, job->rows, row, c),
                             load(x + c, lanes_below(job->inputs, c)), LANES);
        }
    clear_padded_steps(job, forward ? LS_Y : LS_DX, forward ? job->units : job->inputs, part,
                       parts);
}

static ls_span gate_columns(ls_span units) {
    return (ls_span){LS_GATES_PER_UNIT * units.first, LS_GATES_PER_UNIT * units.end};
}

static void project_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    multiply_panels((matrix_product){.rows = job->rows,
                                     .depth = job->inputs,
                                     .a = job->x,
                                     .a_row = in_panels(job->inputs),
                                     .b = panels_of(job->call, LS_W),
                                     .c = job->gates,
                                     .c_row = job->pitch},
                    job->inputs, gate_columns(share_in_blocks(job->padded, LANES, part, parts)));
}

INLINE float *cells_of(const recurrence *job, int64_t step, int64_t place) {
    return job->gates + (job->starts[step] + place) * job->pitch + LS_CELL * job->padded;
}

INLINE vec cell_before(const recurrence *job, int64_t place, int64_t unit, int count) {
    return job->step ? load_floats(cells_of(job, job->step - 1, place) + unit, LANES)
                     : load_or_zero(state_of(job, LS_STATE, place, 1), unit, count);
}

INLINE void advance_units(const recurrence *job, int64_t unit, int count) {
    const float *b = job->call->arguments[LS_B], *ub = job->call->arguments[LS_UB];
    int64_t t = job->step;
    bool hands_on = job->call->arguments[LS_NEXT_STATE] && t == job->call->desc->x.w - 1;
    vec bias[LS_GATES_PER_UNIT];
    UNROLL for (int64_t k = 0; k < LS_GATES_PER_UNIT; k++) {
        int64_t at = k * job->units + unit;
        bias[k] = load_floats(b + at, count) + load_floats(ub + at, count);
    }
    for (int64_t place = 0, running = running_at(job, t); place < running; place++) {
        float *notes =
            job->gates + (job->starts[t] + place) * job->pitch + LS_GATES_PER_UNIT * unit;
        vec gate[LS_GATES_PER_UNIT];
        UNROLL for (int64_t k = 0; k < LS_GATES_PER_UNIT; k++) {
            vec sum = load_floats(notes + k * LANES, LANES) + bias[k];
            gate[k] = k == LS_CANDIDATE ? squash(sum) : sigmoid(sum);
            store_floats(notes + k * LANES, gate[k], LANES);
        }
        vec cell = fused(gate[LS_FORGET_GATE], cell_before(job, place, unit, count),
                         gate[LS_INPUT_GATE] * gate[LS_CANDIDATE]);
        vec hidden = gate[LS_OUTPUT_GATE] * squash(cell);
        store_floats(cells_of(job, t, place) + unit, cell, LANES);
        store_floats(job->hidden[(t + 1) % 2] + place * job->padded + unit, hidden, LANES);
        store(elements_from(job->call->arguments[LS_Y],
                            position_of(job, t, place) * job->units + unit),
              hidden, count);
        if (!hands_on) continue;
        store_floats(state_of(job, LS_NEXT_STATE, place, 0) + unit, hidden, count);
        store_floats(state_of(job, LS_NEXT_STATE, place, 1) + unit, cell, count);
    }
}

static void advance_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    ls_span units = share_in_blocks(job->padded, LANES, part, parts);
    for (int64_t unit = units.first; unit < units.end; unit += LANES) {
        multiply_panels((matrix_product){.rows = running_at(job, job->step),
                                         .depth = job->units,
                                         .a = job->hidden[job->step % 2],
                                         .a_row = job->padded,
                                         .b = panels_of(job->call, LS_U),
                                         .c = job->gates + job->starts[job->step] * job->pitch,
                                         .c_row = job->pitch,
                                         .add = true},
                        job->units, gate_columns((ls_span){unit, unit + LANES}));
        if (unit + LANES <= job->units)
            advance_units(job, unit, LANES);
        else
            advance_units(job, unit, (int)(job->units % LANES));
    }
}

/* Starts `to` from half of a state, for the places that run at `step`, and from zero for others. */
static void recall_half(float *to, const recurrence *job, ls_role role, int half, int64_t step) {
    memset(to, 0, (size_t)(running_at(job, 0) * job->padded) * sizeof *to);
    for (int64_t place = 0; job->call->arguments[role] && place < running_at(job, step); place++)
        memcpy(to + place * job->padded, state_of(job, role, place, half),
               (size_t)job->units * sizeof *to);
}

static void run_lstm(const ls_call *call) {
    recurrence job = begin_recurrence(call);
    clear_argument(call, LS_NEXT_STATE);
    recall_half(job.hidden[0], &job, LS_STATE, 0, 0);
    share_out(&job, gather_task, job.rows, 1);
    share_out(&job, project_task, job.rows, job.inputs);
    for (; job.step < job.steps; job.step++)
        share_out(&job, advance_task, running_at(&job, job.step), job.units);
}

/* ---- Backward ---- */

/* From the gradients of the state after a step to those of its gates, and of the cell before. */
INLINE void retreat_units(const recurrence *job, int64_t place, int64_t unit, int count) {
    int64_t t = job->step, row = job->starts[t] + place;
    const float *notes = job->gates + row * job->pitch + LS_GATES_PER_UNIT * unit;
    vec gate[LS_GATES_PER_UNIT];
    UNROLL for (int64_t k = 0; k < LS_GATES_PER_UNIT; k++) {
        gate[k] = load_floats(notes + k * LANES, LANES);
    }
    vec i = gate[LS_INPUT_GATE], f = gate[LS_FORGET_GATE], g = gate[LS_CANDIDATE];
    vec o = gate[LS_OUTPUT_GATE],
        squashed = squash(load_floats(cells_of(job, t, place) + unit, LANES));
    float *dcell = job->hidden[1] + place * job->padded + unit;
    vec dh = load_floats(job->hidden[0] + place * job->padded + unit, LANES) +
             load(elements_from(job->call->arguments[LS_DY],
                                position_of(job, t, place) * job->units + unit),
                  count);
    vec dc = load_floats(dcell, LANES) + dh * o * (1 - squashed * squashed);
    gate[LS_INPUT_GATE] = dc * g * i * (1 - i);
    gate[LS_FORGET_GATE] = dc * cell_before(job, place, unit, count) * f * (1 - f);
    gate[LS_CANDIDATE] = dc * i * (1 - g * g);
    gate[LS_OUTPUT_GATE] = dh * squashed * o * (1 - o);
    UNROLL for (int64_t k = 0; k < LS_GATES_PER_UNIT; k++) {
        store_floats(job->dgates + (LS_GATES_PER_UNIT * row + k) * job->units + unit, gate[k],
                     count);
    }
    store_floats(dcell, dc * f, LANES);
    if (place < running_at(job, t + 1))
        store_floats(panel_spot(job->earlier, job->rows, job->starts[t + 1] + place, unit),
                     o * squashed, LANES);
    if (!t)
        store_floats(panel_spot(job->earlier, job->rows, place, unit),
                     load_or_zero(state_of(job, LS_STATE, place, 0), unit, count), LANES);
}

/* From the gradients of a step's gates to those of the hidden values before it. */
static void pass_back(const recurrence *job, int64_t step, ls_span units) {
    int64_t depth = LS_GATES_PER_UNIT * job->units, running = running_at(job, step);
    if (!running || units.first >= units.end) return;
    if (ls_reaches_back(job->call->desc, step)) {
        multiply_panels((matrix_product){.rows = running,
                                         .depth = depth,
                                         .a = job->dgates + job->starts[step] * depth,
                                         .a_row = depth,
                                         .b = panels_of(job->call, LS_U),
                                         .c = job->hidden[0],
                                         .c_row = job->padded},
                        depth, units);
        return;
    }
    for (int64_t place = 0; place < running; place++)
        for (int half = 0; half < 2; half++)
            memset(job->hidden[half] + place * job->padded + units.first, 0,
                   (size_t)(units.end - units.first) * sizeof(float));
}

/* Step -1 is the state that the kernel started from. */
static void retreat_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    ls_span units = share_in_blocks(job->padded, PANEL, part, parts);
    pass_back(job, job->step + 1, units);
    for (int64_t place = 0; job->step >= 0 && place < running_at(job, job->step); place++)
        for (int64_t unit = units.first; unit < units.end; unit += LANES) {
            if (unit + LANES <= job->units)
                retreat_units(job, place, unit, LANES);
            else
                retreat_units(job, place, unit, (int)(job->units % LANES));
        }
}

INLINE void add_to_bias(float *sums, const float *row, int64_t c, int count) {
    store_floats(sums + c, load_floats(sums + c, count) + load_floats(row + c, count), count);
}

static void weights_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    void *const *arguments = job->call->arguments;
    int64_t all = LS_GATES_PER_UNIT * job->units;
    ls_span gates = share_in_blocks(all, TILE_ROWS, part, parts);
    float *turned = job->turned + (int64_t)part * ROWS_AT_ONCE * DEPTH_AT_ONCE;
    for (int64_t gate = gates.first; gate < gates.end; gate += ROWS_AT_ONCE)
        for (int64_t row = 0; row < job->rows; row += DEPTH_AT_ONCE) {
            matrix_product product = {.rows = ls_min(ROWS_AT_ONCE, gates.end - gate),
                                      .depth = ls_min(DEPTH_AT_ONCE, job->rows - row),
                                      .a = turned,
                                      .a_row = DEPTH_AT_ONCE,
                                      .add = true};
            const float *block = job->dgates + row * all + gate;
            for (int64_t k = 0; k < product.depth; k++)
                EACH_VECTOR(product.rows, add_to_bias, (float *)arguments[LS_DB] + gate,
                            block + k * all);
            transpose(turned, DEPTH_AT_ONCE, block, all, product.depth, product.rows);
            for (int recurrent = 0; recurrent < 2; recurrent++) {
                product.c_row = recurrent ? job->units : job->inputs;
                product.b = (recurrent ? job->earlier : job->x) + row * PANEL;
                product.c = (float *)arguments[recurrent ? LS_DU : LS_DW] + gate * product.c_row;
                multiply_panels(product, job->rows, (ls_span){0, product.c_row});
            }
        }
}

static void inputs_task(const void *context, int part, int parts) {
    const recurrence *job = context;
    int64_t all = LS_GATES_PER_UNIT * job->units, pitch = in_panels(job->inputs);
    ls_span rows = share_in_blocks(job->rows, TILE_ROWS, part, parts);
    if (rows.first >= rows.end) return;
    for (int64_t k = 0; k < all; k += 2L * DEPTH_AT_ONCE)
        multiply_panels((matrix_product){.rows = rows.end - rows.first,
                                         .depth = ls_min(2L * DEPTH_AT_ONCE, all - k),
                                         .a = job->dgates + rows.first * all + k,
                                         .a_row = all,
                                         .b = panels_of(job->call, LS_W) + k * PANEL,
                                         .c = job->x + rows.first * pitch,
                                         .c_row = pitch,
                                         .add = k > 0},
                        all, (ls_span){0, ls_round_up(job->inputs, LANES)});
    for (int64_t row = rows.first, t = 0; row < rows.end; row++) {
        while (row >= job->starts[t + 1])
            t++;
        element *dx = elements_from(job->call->arguments[LS_DX],
                                    position_of(job, t, row - job->starts[t]) * job->inputs);
        for (int64_t c = 0; c < job->inputs; c += LANES)
            store(dx + c, load_floats(job->x + row * pitch + c, LANES),
                  lanes_below(job->inputs, c));
    }
}

static void run_lstm_grad(const ls_call *call) {
    static const ls_role sums[] = {LS_DW, LS_DU, LS_DB};
    recurrence job = begin_recurrence(call);
    int64_t last = call->arguments[LS_DSTATE] ? -1 : 0;
    for (int half = 0; half < 2; half++)
        recall_half(job.hidden[half], &job, LS_DNEXT_STATE, half, call->desc->x.w - 1);
    for (job.step = job.steps - 1; job.step >= last; job.step--)
        share_out(&job, retreat_task, running_at(&job, ls_max(job.step, 0)), job.units);

    clear_argument(call, LS_DSTATE);
    for (int64_t place = 0; call->arguments[LS_DSTATE] && place < running_at(&job, 0); place++)
        for (int half = 0; half < 2; half++)
            memcpy(state_of(&job, LS_DSTATE, place, half), job.hidden[half] + place * job.padded,
                   (size_t)job.units * sizeof(float));
    for (int i = 0; !call->desc->sequence.adds && i < LS_COUNT(sums); i++)
        clear_argument(call, sums[i]);
    share_out(&job, gather_task, job.rows, 1);
    if (call->arguments[LS_DW]) share_out(&job, weights_task, job.rows, job.inputs + job.units);
    if (call->arguments[LS_DX]) share_out(&job, inputs_task, job.rows, job.inputs);
}

const ls_routine reorder_for_lstm_routine = {.run = reorder_lstm};
const ls_routine reorder_for_lstm_grad_routine = {.run = reorder_lstm};
const ls_routine lstm_routine = {.run = run_lstm, .workspace = recurrence_workspace};
const ls_routine lstm_grad_routine = {.run = run_lstm_grad, .workspace = recurrence_workspace};
