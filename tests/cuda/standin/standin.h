/* standin.h: a strict stand-in for the CUDA runtime, cuDNN's execution, cuBLASLt, NCCL and NVML.
 *
 * It is linked with the back end's own code into a second liblockstep-cuda.so, which tests put on
 * LD_LIBRARY_PATH. What a GPU would forgive by luck, it reports on stderr and exits with 70.
 *
 *   CUDA_VISIBLE_DEVICES       which of its four GPUs a process sees
 *   LOCKSTEP_STANDIN_GPU       their model, as for `plan --gpu` (a100)
 *   LOCKSTEP_STANDIN_MIB       their memory
 *   LOCKSTEP_STANDIN_TAKEN     MiB that `context`, `nccl`, `kernels` (the first to run) or another
 *                              process (`neighbour`, from then on) take, as nccl:1600,kernels:900
 *   LOCKSTEP_STANDIN_CONTAINER the driver knows a process by another number than its own
 *   LOCKSTEP_STANDIN_ENGINE    NAME:HOW[:GPU], where that engine `fails`, `wavers` or `crashes`
 *   LOCKSTEP_STANDIN_COUNT     says at exit how many kernels ran, as "stand-in ran N"
 *   LOCKSTEP_STANDIN_SURVEY    lets a process move between them, as `doctor` does
 *   LOCKSTEP_STANDIN_FAIL      CALL:N[:GPU] makes the Nth such call fail, or with 0, all. CALL is a
 *                              function's name, or `kernel` for a fault while a kernel runs
 */
#ifndef LS_TESTS_STANDIN_STANDIN_H
#define LS_TESTS_STANDIN_STANDIN_H

#include <cstdint>
#include <cuda_runtime_api.h>
#include <functional>

extern "C" {
#include "kernels/cuda/gpus.h"
}

namespace standin {

/* gpu.cc */
[[noreturn]] void fail(const char *format, ...) LS_PRINTF(1);
const ls_gpu &model();
int current_gpu(); /* among the host's four; fails if none was chosen */
bool has_context();
bool made_to_fail(const char *call);
extern cudaError_t fault; /* once set, every call returns it */

/* What the program holds. A use of anything else fails, and what is left at exit is reported. */
void hold(const void *object, const char *kind);
void check_held(const void *object, const char *kind);
void let_go(const void *object, const char *kind);

/* Starts every call of the runtime that needs a context. */
#define RUNTIME_CALL(failure)                                \
    do {                                                     \
        standin::current_gpu();                              \
        if (standin::fault) return standin::fault;           \
        if (standin::made_to_fail(__func__)) return failure; \
    } while (0)

/* memory.cc */
enum class Space { DEVICE, PINNED };

struct Range {
    const void *start;
    int64_t bytes;

    bool overlaps(const Range &other) const {
        auto first = reinterpret_cast<intptr_t>(start),
             others = reinterpret_cast<intptr_t>(other.start);
        return bytes && other.bytes && first < others + other.bytes && others < first + bytes;
    }
};

void check_range(Range range, Space space, int alignment, const char *what);
void open_device_memory(bool open); /* only queued work may touch it */

void scribble_on(Range workspace); /* as a library may */
/* Libraries take memory of their own, once. False if there is not enough. */
bool take_for(const char *user);
void give_back_for(const char *user);
int64_t own_bytes();
int64_t others_bytes();

/* streams.cc */
enum class Use { READ, WRITE };

/* `work` runs as late as it can, and again if it returns false because it waits for a peer. */
void enqueue(cudaStream_t stream, const char *name, std::function<bool()> work);
void enqueue_kernel(cudaStream_t stream, const char *name,
                    std::function<bool()> work); /* counted */
/* Queued work says what it touches. Two unordered uses fail, unless both only read. */
void touch(Range range, Use use);
void nudge(cudaStream_t stream); /* runs what it can without waiting */
bool all_streams_idle();

} // namespace standin

#endif
