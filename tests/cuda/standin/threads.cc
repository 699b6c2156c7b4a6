/* Each warp runs as far ahead of the others as it may, and the order of warps, lanes and blocks
 * keeps turning round. So a missing barrier gives a wrong result, where a GPU would often hide it.
 *
 * A fiber starts through a ucontext, but switches through the compiler's own setjmp, which makes no
 * system call. This file is never built with a sanitizer, which would not follow that.
 */
#include "tests/cuda/standin/threads.h"

#include <ucontext.h>

#include "tests/cuda/standin/standin.h"

namespace standin {
namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;
constexpr int FINISHED = 0, SHUFFLING = -1; /* otherwise a fiber stands at a barrier's line */

struct Fiber {
    void *jump[5];
    bool started;
    int stop;
    unsigned shuffles;
    uint64_t offered[2]; /* by turns, so that a lane may offer again while others still read */
};

Fiber fibers[MOST_THREADS];
alignas(
    64) char stacks[MOST_THREADS][(64 << 10) + 64]; /* the odd size spreads them over the cache */
void *scheduler[5];
void (*thread_body)(const void *);
const void *thread_context;

__attribute__((noinline)) void jump_to(void **place) {
    __builtin_longjmp(place, 1);
}

__attribute__((noinline)) void stop_at(int stop) {
    fibers[threadIdx.x].stop = stop;
    if (!__builtin_setjmp(fibers[threadIdx.x].jump)) jump_to(scheduler);
}

void run_threads() {
    for (;;) {
        thread_body(thread_context);
        stop_at(FINISHED);
    }
}

__attribute__((noinline)) void start(unsigned thread) {
    static ucontext_t context;
    fibers[thread].started = true;
    if (getcontext(&context)) fail("cannot make a fiber");
    context.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
    makecontext(&context, run_threads, 0);
    setcontext(&context);
}

__attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (__builtin_setjmp(scheduler)) return;
    if (!fibers[thread].started) start(thread);
    jump_to(fibers[thread].jump);
}

/* Stricter than a GPU, which lets a thread return while others wait. */
int common_stop(unsigned first, unsigned count) {
    for (unsigned thread = first; thread < first + count; thread++)
        if (fibers[thread].stop != fibers[first].stop)
            fail("threads diverge at a barrier or a shuffle");
    return fibers[first].stop;
}

unsigned nth(unsigned i, unsigned count, bool reversed) {
    return reversed ? count - 1 - i : i;
}

void run_warp(unsigned first, bool reversed) {
    do {
        for (unsigned i = 0; i < WARP; i++)
            resume(first + nth(i, WARP, reversed));
    } while (common_stop(first, WARP) == SHUFFLING);
}

void run_block(unsigned threads, bool reversed) {
    do {
        for (unsigned i = 0; i < threads / WARP; i++)
            run_warp(WARP * nth(i, threads / WARP, reversed), reversed);
    } while (common_stop(0, threads) != FINISHED);
}

} // namespace

void run_grid(unsigned blocks, unsigned threads, void (*body)(const void *), const void *context) {
    static uint32_t launches;
    if (!threads || threads > MOST_THREADS || threads % WARP)
        fail("a block of %u threads", threads);
    bool reversed = __builtin_parity(launches++); /* has no period for a step to fall in with */
    thread_body = body;
    thread_context = context;
    gridDim.x = blocks;
    for (unsigned i = 0; i < blocks; i++) {
        blockIdx.x = nth(i, blocks, reversed);
        run_block(threads, reversed ^ (i % 2));
    }
}

void barrier(int line) {
    stop_at(line);
}

uint64_t exchange(unsigned mask, uint64_t bits, int distance) {
    if (mask != ~0U || distance >= int{WARP}) fail("a shuffle that is not of one whole warp");
    unsigned turn = fibers[threadIdx.x].shuffles++ % 2;
    fibers[threadIdx.x].offered[turn] = bits;
    stop_at(SHUFFLING);
    return fibers[threadIdx.x ^ distance].offered[turn];
}

} // namespace standin
