/* general.cu: the kernels for tensors of any shape. A thread takes a value, or a warp a row. */
#include "kernels/convert.h"
#include "kernels/cuda/reduce.cuh"
#include "kernels/formula.h"

LS_DEVICE float load_as(const ls_work &work, ls_role role, int64_t i, int64_t dtype) {
    if (dtype == LS_F32) return argument<float>(work, role)[i];
    return load_one(work, role, uint32_t(i));
}

LS_DEVICE void store_as(const ls_work &work, ls_role role, int64_t i, int64_t dtype, float value) {
    if (dtype == LS_F32)
        argument<float>(work, role)[i] = value;
    else
        store_one(work, role, i, value);
}

LS_DEVICE uint32_t place_in(const ls_view &view, const uint32_t (&index)[LS_MOST_DIMS]) {
    uint32_t place = uint32_t(view.offset);
    UNROLLED_FOR(axis, LS_MOST_DIMS)
        place += index[axis] * uint32_t(view.strides[axis]);
    return place;
}

/* Registers are picked at run time, so they lie in shared memory. No thread reads another's. */
LS_KERNEL elementwise(const ls_work work) {
    __shared__ float registers[LS_MOST_INPUTS + LS_MOST_STEPS][LS_BLOCK_THREADS];
    const ls_elementwise &job = work.desc.elementwise;
    uint32_t index[LS_MOST_DIMS] = {}, rest = thread_number(), me = threadIdx.x;
    UNROLLED_FOR(k, LS_MOST_DIMS) {
        int axis = LS_MOST_DIMS - 1 - k;
        if (axis >= job.rank) continue;
        uint32_t above = ls_quotient(rest, work.by_axis[axis]);
        index[axis] = rest - above * uint32_t(job.sizes[axis]);
        rest = above;
    }
    if (rest) return;
    UNROLLED_FOR(k, LS_MOST_INPUTS) {
        if (k < job.formula.input_count)
            registers[k][me] = load_as(work, ls_input_role(k), place_in(job.inputs[k], index),
                                       job.inputs[k].dtype);
    }
#pragma unroll 1
    for (int i = 0; i < job.formula.step_count; i++) {
        ls_formula_step step = job.formula.steps[i];
        registers[LS_MOST_INPUTS + i][me] =
            ls_apply(step.function, registers[step.a][me], registers[step.b][me], step.k);
    }
    store_as(work, LS_Y, place_in(job.output, index), job.output.dtype,
             registers[ls_result_register(&job.formula)][me]);
}

LS_KERNEL gather(const ls_work work) {
    const ls_along &along = work.desc.along;
    uint32_t i = thread_number(), inner = uint32_t(along.inner), results = uint32_t(along.results);
    uint32_t line = i / inner, outer = line / results, result = line % results;
    if (outer >= along.outer) return;
    const int32_t *starts = argument<int32_t>(work, LS_TABLE);
    const ls_gather_term *terms = ls_gather_terms(starts, results);
    float sum = 0;
    for (int32_t k = starts[result]; k < starts[result + 1]; k++) {
        int64_t from = (outer * along.length + terms[k].index) * inner + i % inner;
        sum = fmaf(terms[k].weight, load_as(work, LS_X, from, along.x), sum);
    }
    store_as(work, LS_Y, i, along.y, sum);
}

/* ---- Reducing ---- */

LS_DEVICE float neutral(const ls_along &along) {
    return along.takes_max ? -INFINITY : 0;
}

LS_DEVICE float combine(const ls_along &along, float so_far, float x) {
    return along.takes_max ? ls_larger(so_far, x) : so_far + x;
}

LS_DEVICE float term_at(const ls_work &work, int64_t i) {
    float x = load_as(work, LS_X, i, work.desc.along.x);
    return argument<float>(work, LS_X2) ? x * load_as(work, LS_X2, i, work.desc.along.x) : x;
}

LS_DEVICE void store_reduced(const ls_work &work, int64_t i, float total) {
    const ls_along &along = work.desc.along;
    store_as(work, LS_Y, i, along.y, along.takes_max ? total : total * along.scale);
}

/* A block takes some columns of one piece. Its rows of threads then join in a tree. */
LS_KERNEL reduce_pieces(const ls_work work) {
    __shared__ float of_thread[LS_BLOCK_THREADS];
    const ls_along &along = work.desc.along;
    ls_reduction_tiling tiling = ls_reduction_tiling_of(&along);
    uint32_t line = blockIdx.x / tiling.tiles, piece = line % tiling.pieces;
    uint32_t column = blockIdx.x % tiling.tiles * tiling.columns + threadIdx.x % tiling.columns;
    uint32_t rows = LS_BLOCK_THREADS / tiling.columns, row = threadIdx.x / tiling.columns;
    int64_t first = line / tiling.pieces * along.length;
    float total = neutral(along);
    for (int64_t k = piece * rows + row; column < along.inner && k < along.length;
         k += rows * tiling.pieces)
        total = combine(along, total, term_at(work, (first + k) * along.inner + column));
    for (uint32_t half = rows / 2; half; half /= 2) {
        if (row >= half && row < 2 * half) of_thread[threadIdx.x] = total;
        __syncthreads();
        if (row < half)
            total = combine(along, total, of_thread[threadIdx.x + half * tiling.columns]);
    }
    if (row || column >= along.inner) return;
    if (tiling.pieces == 1)
        store_reduced(work, line * along.inner + column, total);
    else
        argument<float>(work, LS_WORKSPACE)[line * along.inner + column] = total;
}

/* A thread joins its result's pieces, or where the axis is short, its values. */
LS_KERNEL reduce_in_turn(const ls_work work) {
    const ls_along &along = work.desc.along;
    uint32_t i = thread_number(), inner = uint32_t(along.inner);
    uint32_t pieces = ls_reduction_tiling_of(&along).pieces;
    if (i / inner >= along.outer) return;
    int64_t length = pieces ? pieces : along.length, from = i / inner * length * inner + i % inner;
    float total = neutral(along);
    for (int64_t k = 0; k < length; k++, from += inner)
        total = combine(along, total,
                        pieces ? argument<float>(work, LS_WORKSPACE)[from] : term_at(work, from));
    store_reduced(work, i, total);
}

/* ---- Rows ---- */

struct Row {
    const ls_work &work;
    int64_t first = warp_number() * work.desc.along.length, end = first + work.desc.along.length;
    float length = float(work.desc.along.length);

    __device__ bool exists() const {
        return warp_number() < work.desc.along.outer;
    }
    __device__ float operator()(ls_role role, int64_t i) const {
        return load_as(work, role, i, work.desc.along.x);
    }
    template <class Term, class Combine = Sum>
    __device__ float join(Term term, float total = 0, Combine combined = {}) const {
        for (int64_t i = first + threadIdx.x % WARP; i < end; i += WARP)
            total = combined(total, term(i));
        return over_warp(total, combined);
    }
    template <class Term> __device__ void store(ls_role role, Term term) const {
        for (int64_t i = first + threadIdx.x % WARP; i < end; i += WARP)
            store_as(work, role, i, work.desc.along.x, term(i));
    }
};

LS_KERNEL softmax(const ls_work work) {
    Row row = {work};
    if (!row.exists()) return;
    float top = row.join([&](int64_t i) { return row(LS_X, i); }, -INFINITY, Greatest());
    auto raised = [&](int64_t i) { return expf(row(LS_X, i) - top); };
    float sum = row.join(raised);
    row.store(LS_Y, [&](int64_t i) { return raised(i) / sum; });
}

LS_KERNEL softmax_grad(const ls_work work) {
    Row row = {work};
    if (!row.exists()) return;
    float product = row.join([&](int64_t i) { return row(LS_X, i) * row(LS_DY, i); });
    row.store(LS_DX, [&](int64_t i) { return row(LS_X, i) * (row(LS_DY, i) - product); });
}

LS_KERNEL standardize(const ls_work work) {
    Row row = {work};
    if (!row.exists()) return;
    float mean = row.join([&](int64_t i) { return row(LS_X, i); }) / row.length;
    auto centred = [&](int64_t i) { return row(LS_X, i) - mean; };
    float squares = row.join([&](int64_t i) { return centred(i) * centred(i); });
    float scale = ls_standard_scale(squares / row.length, work.desc.norm.eps);
    if (threadIdx.x % WARP == 0) argument<float>(work, LS_STATS)[warp_number()] = scale;
    row.store(LS_Y, [&](int64_t i) { return centred(i) * scale; });
}

LS_KERNEL standardize_grad(const ls_work work) {
    Row row = {work};
    if (!row.exists()) return;
    const float *weights = argument<float>(work, LS_W);
    auto dy = [&](int64_t i) { return row(LS_DY, i) * (weights ? weights[i - row.first] : 1); };
    float mean = row.join(dy) / row.length;
    float product = row.join([&](int64_t i) { return row(LS_X, i) * dy(i); }) / row.length;
    float scale = argument<float>(work, LS_STATS)[warp_number()];
    row.store(LS_DX, [&](int64_t i) {
        float dx = (dy(i) - mean - row(LS_X, i) * product) * scale;
        return argument<float>(work, LS_RESIDUAL) ? dx + row(LS_RESIDUAL, i) : dx;
    });
}

/* ---- Launches ---- */

void ls_cuda_elementwise(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, elementwise,
                  blocks_for_threads(ls_elementwise_count(&work->desc.elementwise)));
}

void ls_cuda_gather(ls_launches *launches, const ls_work *work) {
    const ls_along &along = work->desc.along;
    ls_add_launch(launches, gather, blocks_for_threads(along.outer * along.results * along.inner));
}

void ls_cuda_reduce(ls_launches *launches, const ls_work *work) {
    const ls_along &along = work->desc.along;
    ls_reduction_tiling tiling = ls_reduction_tiling_of(&along);
    ls_add_launch(launches, reduce_pieces, along.outer * tiling.pieces * tiling.tiles);
    if (tiling.pieces != 1)
        ls_add_launch(launches, reduce_in_turn, blocks_for_threads(along.outer * along.inner));
}

void ls_cuda_rows(ls_launches *launches, const ls_work *work) {
    ls_entry *const entries[] = {softmax, softmax_grad, standardize, standardize_grad};
    ls_add_launch(launches, entries[work->desc.kind - LS_SOFTMAX],
                  blocks_for_warps(work->desc.along.outer));
}

void ls_cuda_matmul(ls_launches *launches, const ls_work *work) {
    const ls_matmul &of = work->desc.matmul;
    auto matrix = [&](ls_role role, int64_t rows, int64_t columns, bool turned) {
        return ls_matrix{role, of.dtype, 0, turned ? rows : columns, 0, turned};
    };
    ls_add_product(launches,
                   {of.rows, of.columns, of.depth, matrix(LS_X, of.rows, of.depth, of.turns_x),
                    matrix(LS_X2, of.depth, of.columns, of.turns_x2),
                    matrix(LS_Y, of.rows, of.columns, false), false, of.batches});
}
