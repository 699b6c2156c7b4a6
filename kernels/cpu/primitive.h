/* primitive.h: convolutions, products and reorders as primitives of oneDNN 2.6 or 3.
 *
 * Planning makes only a descriptor, which is cheap, because the plan search prepares many kernels
 * that never run. A primitive is planned, generated and run with a team of one size.
 */
#ifndef LS_KERNELS_CPU_PRIMITIVE_H
#define LS_KERNELS_CPU_PRIMITIVE_H

#include <dnnl.h>

#include "kernels/backend.h"

typedef struct {
    dnnl_engine_t engine;
    dnnl_primitive_desc_t desc; /* NULL if there is no such primitive */
    dnnl_primitive_t code;
} ls_primitive;

typedef struct {
    int name; /* DNNL_ARG_..., or 0 for none */
    void *address;
} ls_operand;

enum { LS_MOST_OPERANDS = 4 };

int ls_onednn_check(dnnl_status_t status, const char *action, ls_error *err);

/* Leaves `desc` NULL where oneDNN has only its reference implementation, which is a hundred times
 * slower than ours. */
int ls_plan_convolution(ls_primitive *convolution, const ls_kernel_desc *desc, ls_kernel_kind pass,
                        ls_error *err);
/* Of our weights into the convolution's layout, or for `pass` LS_CONV_GRAD_WEIGHTS, back. */
int ls_plan_reorder(ls_primitive *reorder, const ls_primitive *convolution,
                    const ls_kernel_desc *desc, ls_kernel_kind pass, ls_error *err);

/* Leaves `desc` NULL where oneDNN has none. */
int ls_plan_matmul(ls_primitive *product, const ls_matmul *matmul, ls_error *err);

/* In whole units of LS_ALIGNMENT. */
int64_t ls_operand_bytes(const ls_primitive *primitive, int name);

/* Does nothing the second time, or without a descriptor. */
int ls_generate_primitive(ls_primitive *primitive, ls_error *err);

/* What one thread needs to run one primitive, again and again. It starts as zeros. */
typedef struct {
    dnnl_stream_t stream;
    dnnl_exec_arg_t bound[LS_MOST_OPERANDS];
} ls_execution;

/* Several threads may run one primitive at once, each with a scratchpad of its own. */
int ls_run_primitive(ls_execution *run, const ls_primitive *primitive,
                     const ls_operand operands[LS_MOST_OPERANDS], ls_error *err);
void ls_end_execution(ls_execution *run);
void ls_release_primitive(ls_primitive *primitive);

#endif
