/* digest.cu: inputs for a kernel that is on trial, and a hash of what it made of them. */
#include "kernels/cuda/reduce.cuh"
#include "kernels/random.h"

#define FOR_PAIRS(i, work)                                       \
    for (int64_t i = thread_number(); i < (work).desc.count / 2; \
         i += int64_t{gridDim.x} * LS_BLOCK_THREADS)

LS_KERNEL scramble(const ls_work work) {
    FOR_PAIRS(i, work) argument<uint16_t>(work, LS_BYTES)[i] = ls_scrambled(&work.desc, i);
}

LS_KERNEL digest(const ls_work work) {
    unsigned long long sum = 0;
    FOR_PAIRS(i, work) sum += ls_digest_term(argument<uint16_t>(work, LS_BYTES)[i], i);
    sum = over_block(sum, Sum());
    if (threadIdx.x == 0) atomicAdd(argument<unsigned long long>(work, LS_HASH), sum);
}

void ls_cuda_digest(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, work->desc.kind == LS_DIGEST ? digest : scramble,
                  ls_min(ls_ceil_div(work->desc.count / 2, LS_BLOCK_ELEMENTS), 2048));
}
