/* lstm.cu: an LSTM's cells and their gradient, between cuBLASLt's products.
 *
 * cuDNN's LSTM wants each sample's length on the host, which a recorded launch cannot give it.
 * These kernels read the lengths on the device. The products take in padding too, so whatever they
 * sum over is zero there.
 */
#include "kernels/cuda/lstm.h"

#include "kernels/cuda/reduce.cuh"

/* A thread has one unit of one sample. */
struct Cell {
    const ls_work &work;
    uint32_t samples, steps, units, sample, unit;

    __device__ explicit Cell(const ls_work &of)
        : work(of), samples(of.desc.x.n), steps(of.desc.x.w), units(of.desc.y.c),
          sample(thread_number() / units), unit(thread_number() % units) {
    }
    __device__ float *floats(ls_role role) const {
        return argument<float>(work, role);
    }
    __device__ bool runs(uint32_t step) const {
        return int(step) < ls_real_steps(&work.desc, argument<int32_t>(work, LS_LENGTHS)[sample]);
    }
    __device__ uint32_t row(uint32_t step) const {
        return sample * steps + step;
    }
    __device__ float &note(uint32_t step, uint32_t which) const {
        return floats(LS_GATES)[(size_t{row(step)} * LS_NOTES_PER_UNIT + which) * units + unit];
    }
    /* Half 0 is the hidden value and half 1 the cell's. */
    __device__ float &state(ls_role role, uint32_t half) const {
        return floats(role)[(2 * size_t{sample} + half) * units + unit];
    }
    __device__ float recall(ls_role role, uint32_t half) const {
        return floats(role) ? state(role, half) : 0;
    }
    __device__ float cell_before(uint32_t step) const {
        return step ? note(step - 1, LS_CELL) : recall(LS_STATE, 1);
    }
    __device__ float &plane(uint32_t which) const {
        return floats(LS_WORKSPACE)[size_t{which} * samples * units + thread_number()];
    }
};

LS_KERNEL reorder_weights(const ls_work work) {
    int64_t gates = LS_GATES_PER_UNIT * work.desc.y.c, i = thread_number();
    if (i < gates * work.desc.x.c) store_one(work, LS_REORDERED, i, argument<float>(work, LS_W)[i]);
    if (i < gates * work.desc.y.c)
        store_one(work, LS_REORDERED, ls_lstm_layout_of(&work.desc).reordered_u + i,
                  argument<float>(work, LS_U)[i]);
}

LS_KERNEL recall_hidden(const ls_work work) {
    Cell at(work);
    if (at.sample < at.samples)
        store_one(work, LS_WORKSPACE, thread_number(), at.runs(0) ? at.recall(LS_STATE, 0) : 0);
}

/* The step's notes hold the two products, and become its gates. */
LS_KERNEL advance(const ls_work work) {
    Cell at(work);
    if (at.sample >= at.samples) return;
    uint32_t t = work.turn;
    float notes[LS_NOTES_PER_UNIT] = {}, hidden = 0;
    if (at.runs(t)) {
        UNROLLED_FOR(k, LS_GATES_PER_UNIT) {
            uint32_t gate = k * at.units + at.unit;
            float sum = at.note(t, k) + (at.floats(LS_B)[gate] + at.floats(LS_UB)[gate]);
            notes[k] = k == LS_CANDIDATE ? tanhf(sum) : ls_sigmoid(sum);
        }
        notes[LS_CELL] =
            notes[LS_FORGET_GATE] * at.cell_before(t) + notes[LS_INPUT_GATE] * notes[LS_CANDIDATE];
        hidden = notes[LS_OUTPUT_GATE] * tanhf(notes[LS_CELL]);
    }
    UNROLLED_FOR(k, LS_NOTES_PER_UNIT)
        at.note(t, k) = notes[k];
    store_one(work, LS_WORKSPACE, thread_number(), hidden);
    store_one(work, LS_Y, at.row(t) * at.units + at.unit, hidden);
    if (t + 1 < at.steps || !work.arguments[LS_NEXT_STATE]) return;
    at.state(LS_NEXT_STATE, 0) = hidden;
    at.state(LS_NEXT_STATE, 1) = notes[LS_CELL];
}

struct StateGradient {
    float hidden, cell;
};

/* Of the state before step `t`, from what that step left in the planes. */
LS_DEVICE StateGradient gradient_before(const Cell &at, uint32_t t) {
    if (t == at.steps) return {at.recall(LS_DNEXT_STATE, 0), at.recall(LS_DNEXT_STATE, 1)};
    if (!at.runs(t) || !ls_reaches_back(&at.work.desc, t)) return {0, 0};
    return {at.plane(LS_DHIDDEN_PLANE), at.plane(LS_DCELL_PLANE)};
}

LS_KERNEL retreat(const ls_work work) {
    Cell at(work);
    if (at.sample >= at.samples) return;
    uint32_t t = at.steps - 1 - work.turn;
    float dgates[LS_GATES_PER_UNIT] = {}, earlier = 0;
    if (at.runs(t)) {
        float i = at.note(t, LS_INPUT_GATE), f = at.note(t, LS_FORGET_GATE);
        float g = at.note(t, LS_CANDIDATE), o = at.note(t, LS_OUTPUT_GATE);
        float squashed = tanhf(at.note(t, LS_CELL)), before = at.cell_before(t);
        StateGradient after = gradient_before(at, t + 1);
        float dh = after.hidden + load_one(work, LS_DY, at.row(t) * at.units + at.unit);
        float dc = after.cell + dh * o * (1 - squashed * squashed);
        dgates[LS_INPUT_GATE] = dc * g * i * (1 - i);
        dgates[LS_FORGET_GATE] = dc * before * f * (1 - f);
        dgates[LS_CANDIDATE] = dc * i * (1 - g * g);
        dgates[LS_OUTPUT_GATE] = dh * squashed * o * (1 - o);
        at.plane(LS_DCELL_PLANE) = dc * f;
        earlier = t ? at.note(t - 1, LS_OUTPUT_GATE) * tanhf(before) : at.recall(LS_STATE, 0);
    }
    ls_lstm_layout layout = ls_lstm_layout_of(&work.desc);
    int64_t row = at.row(t);
    store_one(work, LS_WORKSPACE, layout.earlier + row * at.units + at.unit, earlier);
    UNROLLED_FOR(k, LS_GATES_PER_UNIT) {
        store_one(work, LS_WORKSPACE,
                  layout.dgates + (row * LS_GATES_PER_UNIT + k) * at.units + at.unit, dgates[k]);
        float &dbias = at.plane(LS_DBIAS_PLANES + k);
        dbias = work.turn ? dbias + dgates[k] : dgates[k];
    }
}

LS_KERNEL state_grad(const ls_work work) {
    Cell at(work);
    if (at.sample >= at.samples) return;
    StateGradient before = gradient_before(at, 0);
    at.state(LS_DSTATE, 0) = before.hidden;
    at.state(LS_DSTATE, 1) = before.cell;
}

/* X may hold anything at padding, NaN too. */
LS_KERNEL copy_inputs(const ls_work work) {
    uint32_t row = thread_number() / uint32_t(work.desc.x.c),
             sample = ls_quotient(row, work.by_x.w);
    if (sample >= work.desc.x.n) return;
    int steps = ls_real_steps(&work.desc, argument<int32_t>(work, LS_LENGTHS)[sample]);
    bool real = row - sample * work.desc.x.w < steps;
    store_one(work, LS_WORKSPACE, ls_lstm_layout_of(&work.desc).inputs + thread_number(),
              real ? load_one(work, LS_X, thread_number()) : 0);
}

/* A thread adds one gate's sums over the samples. */
LS_KERNEL total_bias(const ls_work work) {
    size_t samples = work.desc.x.n, units = work.desc.y.c, gate = thread_number();
    if (gate >= LS_GATES_PER_UNIT * units) return;
    const float *sums = argument<float>(work, LS_WORKSPACE) +
                        (LS_DBIAS_PLANES + gate / units) * samples * units + gate % units;
    float &db = argument<float>(work, LS_DB)[gate];
    double total = work.desc.sequence.adds ? db : 0;
#pragma unroll 8
    for (size_t sample = 0; sample < samples; sample++)
        total += sums[sample * units];
    db = float(total);
}

void ls_cuda_reorder_lstm(ls_launches *launches, const ls_work *work) {
    int64_t units = work->desc.y.c;
    ls_add_launch(launches, reorder_weights,
                  blocks_for_threads(LS_GATES_PER_UNIT * units * ls_max(work->desc.x.c, units)));
}

void ls_cuda_lstm(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    int64_t for_cells = blocks_for_threads(desc->x.n * desc->y.c);
    ls_add_launch(launches, recall_hidden, for_cells);
    ls_add_product(launches, ls_lstm_product(desc, LS_GATES_FROM_INPUTS));
    ls_add_product(launches, ls_lstm_product(desc, LS_GATES_FROM_HIDDEN));
    ls_add_launch(launches, advance, for_cells);
    ls_repeat_launches(launches, 2, desc->x.w);
}

void ls_cuda_lstm_grad(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    int64_t for_cells = blocks_for_threads(desc->x.n * desc->y.c);
    ls_add_launch(launches, retreat, for_cells);
    ls_add_product(launches, ls_lstm_product(desc, LS_HIDDEN_GRAD));
    ls_repeat_launches(launches, 2, desc->x.w);
    if (ls_has_role(desc, LS_DSTATE)) ls_add_launch(launches, state_grad, for_cells);
    if (ls_has_role(desc, LS_DX)) ls_add_product(launches, ls_lstm_product(desc, LS_INPUTS_GRAD));
    if (!ls_has_role(desc, LS_DW)) return;
    ls_add_launch(launches, copy_inputs, blocks_for_threads(ls_elements(desc->x)));
    ls_add_product(launches, ls_lstm_product(desc, LS_INPUT_WEIGHTS_GRAD));
    ls_add_product(launches, ls_lstm_product(desc, LS_HIDDEN_WEIGHTS_GRAD));
    ls_add_launch(launches, total_bias, blocks_for_threads(LS_GATES_PER_UNIT * desc->y.c));
}
