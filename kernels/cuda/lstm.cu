/* lstm.cu: an LSTM and its gradient.
 *
 * cuDNN's wants each sample's length on the host, which a recorded launch cannot give it. These
 * kernels read the lengths on the device, and a tile that holds only padding ends at once. A row is
 * one step of one sample, as in X, and GATES is [row][note][unit].
 */
#include "kernels/cuda/product.cuh"
#include "kernels/sequence.h"

using StepTile = Tile<32>; /* small, so that one step of a micro-batch fills many blocks */
using BulkTile = Tile<64>;

struct Lstm {
    const ls_work &work;
    uint32_t samples, steps, rows, inputs, units, gates;

    __device__ explicit Lstm(const ls_work &of)
        : work(of), samples(of.desc.x.n), steps(of.desc.x.w), rows(samples * steps),
          inputs(of.desc.x.c), units(of.desc.y.c), gates(LS_GATES_PER_UNIT * units) {
    }
    __device__ float *floats(ls_role role) const {
        return argument<float>(work, role);
    }
    __device__ bool runs(uint32_t sample, uint32_t step) const {
        return sample < samples &&
               step <
                   uint32_t(ls_real_steps(&work.desc, argument<int32_t>(work, LS_LENGTHS)[sample]));
    }
    __device__ bool is_real(uint32_t row) const {
        uint32_t sample = ls_quotient(row, work.by_x.w);
        return runs(sample, row - sample * steps);
    }
    __device__ bool any_real(uint32_t first, uint32_t end) const {
        bool found = is_real(first);
        for (uint32_t n = ls_quotient(first, work.by_x.w) + 1; !found && n * steps < end; n++)
            found = runs(n, 0);
        return found;
    }
    __device__ bool any_runs(const StepTile &tile, uint32_t step) const {
        bool found = false;
        for (uint32_t n = tile.top; !found && n < least(samples, tile.top + StepTile::side); n++)
            found = runs(n, step);
        return found;
    }
    __device__ float &note(uint32_t row, uint32_t which, uint32_t unit) const {
        return floats(LS_GATES)[(size_t{row} * LS_NOTES_PER_UNIT + which) * units + unit];
    }
    /* Half 0 is the hidden values and half 1 the cell's. */
    __device__ uint32_t in_state(uint32_t sample, uint32_t half, uint32_t unit) const {
        return (2 * sample + half) * units + unit;
    }
    __device__ float recall(ls_role role, uint32_t sample, uint32_t half, uint32_t unit) const {
        return floats(role) ? floats(role)[in_state(sample, half, unit)] : 0;
    }
    __device__ float cell_before(uint32_t sample, uint32_t step, uint32_t unit) const {
        return step ? note(sample * steps + step - 1, LS_CELL, unit)
                    : recall(LS_STATE, sample, 1, unit);
    }

    /* The workspace, as needs.c sizes it, starts with planes of [sample][unit]. Forward, two hold
     * the hidden values by turns. Backward, four hold each gate's part of their gradient and one
     * that of the cells; then come the rows of the gates' gradients and of the earlier state. */
    __device__ float &plane(uint32_t which, uint32_t sample, uint32_t unit) const {
        return floats(LS_WORKSPACE)[(size_t{which} * samples + sample) * units + unit];
    }
    __device__ float &dgate(uint32_t row, uint32_t gate) const {
        return (&plane(LS_NOTES_PER_UNIT, 0, 0))[size_t{row} * gates + gate];
    }
    __device__ float &earlier(uint32_t row, uint32_t unit) const {
        return (&dgate(rows, 0))[size_t{row} * units + unit];
    }
};

LS_DEVICE float logistic(float x) {
    return 1 / (1 + expf(-x));
}

LS_KERNEL project_inputs(const ls_work work) {
    Lstm lstm(work);
    BulkTile tile(blockIdx.x, lstm.gates);
    if (!lstm.any_real(tile.top, tile.top + BulkTile::side)) return;
    tile.multiply<ALONG_DEPTH, ALONG_DEPTH>(
        lstm.inputs,
        [&](uint32_t row, uint32_t k) {
            return lstm.is_real(row) ? load_one(work, LS_X, row * lstm.inputs + k) : 0;
        },
        [&](uint32_t gate, uint32_t k) {
            return gate < lstm.gates ? lstm.floats(LS_W)[size_t{gate} * lstm.inputs + k] : 0;
        });
    tile.each(lstm.rows, lstm.gates, [&](uint32_t row, uint32_t gate, float sum) {
        lstm.note(row, 0, gate) = sum + (lstm.floats(LS_B)[gate] + lstm.floats(LS_UB)[gate]);
    });
}

/* The product's columns go unit by unit, so that a thread's quad is one unit's gates. */
LS_KERNEL advance(const ls_work work) {
    Lstm lstm(work);
    StepTile tile(blockIdx.x, lstm.gates);
    uint32_t t = work.turn, n = tile.row, unit = tile.column / QUAD, row = n * lstm.steps + t;
    if (lstm.any_runs(tile, t))
        tile.multiply<ALONG_DEPTH, ALONG_DEPTH>(
            lstm.units,
            [&](uint32_t sample, uint32_t k) {
                if (!lstm.runs(sample, t)) return 0.0F;
                return t ? lstm.plane(t % 2, sample, k) : lstm.recall(LS_STATE, sample, 0, k);
            },
            [&](uint32_t column, uint32_t k) {
                uint32_t gate = column % QUAD * lstm.units + column / QUAD;
                return column < lstm.gates ? lstm.floats(LS_U)[gate * lstm.units + k] : 0;
            });
    if (n >= lstm.samples || unit >= lstm.units) return;
    float hidden = 0, cell = 0;
    if (lstm.runs(n, t)) {
        float gate[LS_GATES_PER_UNIT];
        UNROLLED_FOR(k, LS_GATES_PER_UNIT) {
            float sum = lstm.note(row, k, unit) + tile.sums[0][k];
            lstm.note(row, k, unit) = gate[k] = k == LS_CANDIDATE ? tanhf(sum) : logistic(sum);
        }
        lstm.note(row, LS_CELL, unit) = cell = gate[LS_FORGET_GATE] * lstm.cell_before(n, t, unit) +
                                               gate[LS_INPUT_GATE] * gate[LS_CANDIDATE];
        lstm.plane((t + 1) % 2, n, unit) = hidden = gate[LS_OUTPUT_GATE] * tanhf(cell);
    }
    store_one(work, LS_Y, row * lstm.units + unit, hidden);
    if (t + 1 < lstm.steps || !work.arguments[LS_NEXT_STATE]) return;
    lstm.floats(LS_NEXT_STATE)[lstm.in_state(n, 0, unit)] = hidden;
    lstm.floats(LS_NEXT_STATE)[lstm.in_state(n, 1, unit)] = cell;
}

struct StateGradient {
    float hidden, cell;
};

/* Of the state before step `t`, from what the kernels for that step left in the planes. */
LS_DEVICE StateGradient gradient_before(const Lstm &lstm, uint32_t t, uint32_t n, uint32_t unit) {
    if (t == lstm.steps)
        return {lstm.recall(LS_DNEXT_STATE, n, 0, unit), lstm.recall(LS_DNEXT_STATE, n, 1, unit)};
    if (!lstm.runs(n, t) || !ls_reaches_back(&lstm.work.desc, t)) return {0, 0};
    float hidden = 0;
    UNROLLED_FOR(k, LS_GATES_PER_UNIT)
        hidden += lstm.plane(k, n, unit);
    return {hidden, lstm.plane(LS_CELL, n, unit)};
}

LS_KERNEL retreat_through_cell(const ls_work work) {
    Lstm lstm(work);
    uint32_t t = lstm.steps - 1 - work.turn, n = thread_number() / lstm.units;
    uint32_t unit = thread_number() % lstm.units, row = n * lstm.steps + t;
    if (!lstm.runs(n, t)) return;
    float i = lstm.note(row, LS_INPUT_GATE, unit), f = lstm.note(row, LS_FORGET_GATE, unit);
    float g = lstm.note(row, LS_CANDIDATE, unit), o = lstm.note(row, LS_OUTPUT_GATE, unit);
    float squashed = tanhf(lstm.note(row, LS_CELL, unit)), before = lstm.cell_before(n, t, unit);
    StateGradient after = gradient_before(lstm, t + 1, n, unit);
    float dh = after.hidden + load_one(work, LS_DY, row * lstm.units + unit);
    float dc = after.cell + dh * o * (1 - squashed * squashed);
    lstm.dgate(row, LS_INPUT_GATE * lstm.units + unit) = dc * g * i * (1 - i);
    lstm.dgate(row, LS_FORGET_GATE * lstm.units + unit) = dc * before * f * (1 - f);
    lstm.dgate(row, LS_CANDIDATE * lstm.units + unit) = dc * i * (1 - g * g);
    lstm.dgate(row, LS_OUTPUT_GATE * lstm.units + unit) = dh * squashed * o * (1 - o);
    lstm.plane(LS_CELL, n, unit) = dc * f;
    lstm.earlier(row, unit) = t ? lstm.note(row - 1, LS_OUTPUT_GATE, unit) * tanhf(before)
                                : lstm.recall(LS_STATE, n, 0, unit);
}

/* The product is deep and narrow, so each gate's quarter of it has blocks of its own. */
LS_KERNEL retreat_through_weights(const ls_work work) {
    Lstm lstm(work);
    StepTile tile(blockIdx.x / LS_GATES_PER_UNIT, lstm.units);
    uint32_t t = lstm.steps - 1 - work.turn, quarter = blockIdx.x % LS_GATES_PER_UNIT;
    uint32_t first = quarter * lstm.units;
    if (!lstm.any_runs(tile, t)) return;
    tile.multiply<ALONG_DEPTH, ACROSS_DEPTH>(
        lstm.units,
        [&](uint32_t n, uint32_t k) {
            return lstm.runs(n, t) ? lstm.dgate(n * lstm.steps + t, first + k) : 0;
        },
        [&](uint32_t unit, uint32_t k) {
            return unit < lstm.units ? lstm.floats(LS_U)[(first + k) * lstm.units + unit] : 0;
        });
    tile.each(lstm.samples, lstm.units,
              [&](uint32_t n, uint32_t unit, float sum) { lstm.plane(quarter, n, unit) = sum; });
}

LS_KERNEL state_grad(const ls_work work) {
    Lstm lstm(work);
    uint32_t n = thread_number() / lstm.units, unit = thread_number() % lstm.units;
    if (n >= lstm.samples) return;
    StateGradient before = gradient_before(lstm, 0, n, unit);
    lstm.floats(LS_DSTATE)[lstm.in_state(n, 0, unit)] = before.hidden;
    lstm.floats(LS_DSTATE)[lstm.in_state(n, 1, unit)] = before.cell;
}

LS_KERNEL inputs_grad(const ls_work work) {
    Lstm lstm(work);
    BulkTile tile(blockIdx.x, lstm.inputs);
    if (lstm.any_real(tile.top, tile.top + BulkTile::side))
        tile.multiply<ALONG_DEPTH, ACROSS_DEPTH>(
            lstm.gates,
            [&](uint32_t row, uint32_t k) { return lstm.is_real(row) ? lstm.dgate(row, k) : 0; },
            [&](uint32_t c, uint32_t k) {
                return c < lstm.inputs ? lstm.floats(LS_W)[size_t{k} * lstm.inputs + c] : 0;
            });
    tile.each(lstm.rows, lstm.inputs, [&](uint32_t row, uint32_t c, float sum) {
        store_one(work, LS_DX, row * lstm.inputs + c, sum);
    });
}

/* One product makes DW, DU and DB side by side, from X, the earlier state and a column of ones. */
LS_KERNEL weights_grad(const ls_work work) {
    Lstm lstm(work);
    uint32_t bias = lstm.inputs + lstm.units;
    BulkTile tile(blockIdx.x, bias + 1);
    tile.multiply<ACROSS_DEPTH, ACROSS_DEPTH>(
        lstm.rows,
        [&](uint32_t gate, uint32_t row) {
            return gate < lstm.gates && lstm.is_real(row) ? lstm.dgate(row, gate) : 0;
        },
        [&](uint32_t c, uint32_t row) {
            if (!lstm.is_real(row)) return 0.0F;
            if (c < lstm.inputs) return load_one(work, LS_X, row * lstm.inputs + c);
            return c < bias ? lstm.earlier(row, c - lstm.inputs) : 1;
        },
        [&](uint32_t first, uint32_t end) { return lstm.any_real(first, end); });
    tile.each(lstm.gates, bias + 1, [&](uint32_t gate, uint32_t c, float sum) {
        float *to = c < lstm.inputs ? lstm.floats(LS_DW) + size_t{gate} * lstm.inputs + c
                    : c < bias      ? lstm.floats(LS_DU) + gate * lstm.units + (c - lstm.inputs)
                                    : lstm.floats(LS_DB) + gate;
        *to = work.desc.sequence.adds ? *to + sum : sum;
    });
}

void ls_cuda_lstm(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    int64_t gates = LS_GATES_PER_UNIT * desc->y.c;
    ls_add_launch(launches, project_inputs, BulkTile::count(desc->x.n * desc->x.w, gates));
    ls_add_launch(launches, advance, StepTile::count(desc->x.n, gates));
    ls_repeat_launches(launches, 1, desc->x.w);
}

void ls_cuda_lstm_grad(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    int64_t units = desc->y.c, for_state = blocks_for_threads(desc->x.n * units);
    ls_add_launch(launches, retreat_through_cell, for_state);
    ls_add_launch(launches, retreat_through_weights,
                  LS_GATES_PER_UNIT * StepTile::count(desc->x.n, units));
    ls_repeat_launches(launches, 2, desc->x.w);
    if (ls_has_role(desc, LS_DSTATE)) ls_add_launch(launches, state_grad, for_state);
    if (ls_has_role(desc, LS_DX))
        ls_add_launch(launches, inputs_grad, BulkTile::count(desc->x.n * desc->x.w, desc->x.c));
    if (ls_has_role(desc, LS_DW))
        ls_add_launch(launches, weights_grad,
                      BulkTile::count(LS_GATES_PER_UNIT * units, desc->x.c + units + 1));
}
