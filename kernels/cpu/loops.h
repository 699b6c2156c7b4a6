/* loops.h: our own vector loops, as the back end sees them.
 *
 * The sources in loops/ are compiled once for each instruction set and type of activation. Each
 * such variant exports one ls_loops.
 */
#ifndef LS_KERNELS_CPU_LOOPS_H
#define LS_KERNELS_CPU_LOOPS_H

#include "kernels/kernel.h"

typedef struct {
    const ls_kernel_desc *desc;
    void *const *arguments; /* NULL while the kernel is being prepared */
    int threads;
    int64_t workspace_limit;
} ls_call;

typedef void ls_own_loop(const ls_call *call);

typedef struct {
    ls_own_loop *run; /* NULL for the reference loop */
    /* NULL for none. On one thread, it is over the call's limit only if no less will do. */
    int64_t (*workspace)(const ls_call *call);
} ls_routine;

/* One way to compute convolutions. */
typedef struct {
    bool (*suits)(const ls_kernel_desc *desc);
    bool takes_volumes;
    /* On one thread, it is over the call's limit only if no less will do. */
    int64_t (*workspace)(const ls_call *call, ls_kernel_kind pass);
    ls_own_loop *forward, *grad, *grad_weights;
    /* NULL where the weights are read as they are. */
    ls_own_loop *reorder;
    int64_t (*reordered_bytes)(const ls_call *call);
} ls_conv_method;

typedef struct {
    const char *name;
    const ls_routine *routines[LS_KERNEL_KINDS]; /* but for convolutions */
    const ls_conv_method *depthwise, *direct;
    const ls_conv_method *tiled, *winograd; /* one with AMX, and the other without */
    /* Whether `direct` is to be tried before oneDNN. */
    bool (*prefers_direct)(const ls_kernel_desc *desc);
    bool (*prefers_own_matmul)(const ls_call *call); /* which it can only if it fits the limit */
    /* What oneDNN leaves to us: B, RESIDUAL and the activation on Y in place, and DB. */
    const ls_routine *finish_conv, *bias_grad;
    int64_t (*reordered_lstm_bytes)(const ls_kernel_desc *desc);
    double (*multiply_at_peak)(int64_t rounds);     /* returns the operations that it did */
    void (*pass_over)(void *memory, int64_t bytes); /* reads it and writes it back */
} ls_loops;

extern const ls_loops ls_portable_loops, ls_avx2_loops, ls_avx512_loops, ls_emulated_bf16_loops,
    ls_avx512_bf16_loops, ls_amx_loops;

#endif
