/* sequence.cu: embeddings, and pooling over time. */
#include "kernels/sequence.h"

#include "kernels/cuda/reduce.cuh"

enum { WORD_BLOCKS = 128 }; /* share the words of an embedding's gradient */

LS_DEVICE uint32_t real_steps(const ls_work &work, uint32_t sample) {
    return ls_real_steps(&work.desc, argument<int32_t>(work, LS_LENGTHS)[sample]);
}

/* A warp takes a sample. */
LS_KERNEL find_lengths(const ls_work work) {
    if (warp_number() >= work.desc.x.n) return;
    uint32_t planned = work.desc.sequence.length, length = 0;
    const int32_t *tokens = argument<int32_t>(work, LS_X) + size_t{warp_number()} * planned;
    for (uint32_t t = threadIdx.x % WARP; t < planned; t += WARP)
        length = tokens[t] ? t + 1 : length;
    length = over_warp(length, Greatest());
    if (threadIdx.x % WARP == 0) argument<uint32_t>(work, LS_LENGTHS)[warp_number()] = length;
}

/* The thread's element of a sequence. */
struct Element {
    uint32_t index, sample, step, channel;
    __device__ explicit Element(const ls_work &work) : index(thread_number()) {
        uint32_t channels = work.desc.y.c, row = index / channels;
        channel = index % channels;
        sample = ls_quotient(row, work.by_x.w);
        step = row - sample * uint32_t(work.desc.x.w);
    }
};

LS_KERNEL embedding(const ls_work work) {
    Element at(work);
    if (at.sample >= work.desc.x.n) return;
    int64_t row = at.step < real_steps(work, at.sample)
                      ? ls_row_at(&work.desc, argument<int32_t>(work, LS_X), at.sample, at.step)
                      : -1;
    if (row >= 0)
        store_one(work, LS_Y, at.index,
                  argument<float>(work, LS_W)[row * work.desc.y.c + at.channel]);
    else if (!work.desc.sequence.adds)
        store_one(work, LS_Y, at.index, 0);
}

LS_KERNEL clear_words(const ls_work work) {
    for (int64_t i = thread_number(); i < work.desc.count * work.desc.y.c;
         i += int64_t{gridDim.x} * LS_BLOCK_THREADS)
        argument<float>(work, LS_DW)[i] = 0;
}

/* A block has some words to itself and meets them in order, so it needs no atomics. */
LS_KERNEL embedding_grad(const ls_work work) {
    uint32_t channels = work.desc.y.c;
    if (threadIdx.x >= channels) return;
    for (uint32_t n = 0; n < work.desc.x.n; n++)
        for (uint32_t t = 0, steps = real_steps(work, n); t < steps; t++) {
            int64_t row = ls_row_at(&work.desc, argument<int32_t>(work, LS_X), n, t);
            if (!ls_row_learns(&work.desc, row) || row % WORD_BLOCKS != blockIdx.x) continue;
            for (uint32_t c = threadIdx.x; c < channels; c += LS_BLOCK_THREADS)
                argument<float>(work, LS_DW)[row * channels + c] +=
                    load_one(work, LS_DY, (n * uint32_t(work.desc.x.w) + t) * channels + c);
        }
}

LS_DEVICE float pool_share(const ls_work &work, uint32_t sample) {
    return ls_pool_share(work.desc.sequence.pooling, argument<int32_t>(work, LS_LENGTHS)[sample]);
}

LS_KERNEL sequence_pool(const ls_work work) {
    uint32_t channels = work.desc.x.c, n = thread_number() / channels;
    uint32_t c = thread_number() % channels, at = 2 * n * channels + c;
    if (n >= work.desc.x.n) return;
    const float *state = argument<float>(work, LS_STATE);
    ls_pooled pooled = {state ? state[at] : 0, state ? state[at + channels] : 0};
    for (uint32_t t = 0, steps = real_steps(work, n); t < steps; t++) {
        float x = load_one(work, LS_X, (n * uint32_t(work.desc.x.w) + t) * channels + c);
        pooled = ls_pool_step(work.desc.sequence.pooling, pooled, x, work.desc.sequence.first + t);
    }
    argument<float>(work, LS_NEXT_STATE)[at] = pooled.value;
    argument<float>(work, LS_NEXT_STATE)[at + channels] = pooled.winner;
    if (work.arguments[LS_Y])
        store_one(work, LS_Y, thread_number(), pooled.value * pool_share(work, n));
}

LS_KERNEL sequence_pool_grad(const ls_work work) {
    Element at(work);
    if (at.sample >= work.desc.x.n) return;
    uint32_t channels = work.desc.x.c;
    float winner =
        argument<float>(work, LS_NEXT_STATE)[(2 * at.sample + 1) * channels + at.channel];
    bool counts = at.step < real_steps(work, at.sample) &&
                  (work.desc.sequence.pooling == LS_POOL_MEAN ||
                   winner == float(work.desc.sequence.first + at.step));
    float dy = load_one(work, LS_DY, at.sample * channels + at.channel);
    store_one(work, LS_DX, at.index, counts ? dy * pool_share(work, at.sample) : 0);
}

void ls_cuda_sequence(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    int64_t for_elements = blocks_for_threads(desc->x.n * desc->x.w * desc->y.c);
    switch (desc->kind) {
    case LS_FIND_LENGTHS: ls_add_launch(launches, find_lengths, blocks_for_warps(desc->x.n)); break;
    case LS_EMBEDDING: ls_add_launch(launches, embedding, for_elements); break;
    case LS_EMBEDDING_GRAD:
        if (!desc->sequence.adds)
            ls_add_launch(launches, clear_words,
                          ls_min(blocks_for_threads(desc->count * desc->y.c), 2048));
        ls_add_launch(launches, embedding_grad, ls_min(WORD_BLOCKS, desc->count));
        break;
    case LS_SEQUENCE_POOL:
        ls_add_launch(launches, sequence_pool, blocks_for_threads(desc->x.n * desc->x.c));
        break;
    case LS_SEQUENCE_POOL_GRAD: ls_add_launch(launches, sequence_pool_grad, for_elements); break;
    default: break;
    }
}
