/* A piece is some whole products, which oneDNN computes on one thread: it would cut their sums by
 * the number of threads that it had. */
#include "kernels/cpu/matmul.h"

#include <stdlib.h>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/primitive.h"

enum { LEAST_PRODUCTS = 1 << 18 }; /* of a piece, to pay for a call */

struct ls_matmul_kernel {
    ls_kernel_desc piece;
    int64_t pieces, scratch;
    ls_primitive product;
    ls_execution *parts; /* made by the first run */
    int64_t part_count;
};

int ls_matmul_prepare(ls_matmul_kernel **kernel, ls_onednn_engine *engine, const ls_matmul *matmul,
                      ls_error *err) {
    ls_matmul_kernel *made = *kernel = calloc(1, sizeof *made);
    if (!made) return LS_FAIL(err, "no memory left for a kernel");
    int64_t each = ls_times(ls_times(matmul->rows, matmul->columns), matmul->depth);
    int64_t batches = ls_min(matmul->batches, ls_ceil_div(LEAST_PRODUCTS, each));
    while (matmul->batches % batches)
        batches--;
    made->piece = (ls_kernel_desc){LS_MATMUL, .matmul = *matmul};
    made->piece.matmul.batches = batches;
    made->pieces = matmul->batches / batches;
    made->product.engine = engine;

    int team = ls_set_team(1);
    int status = ls_plan_matmul(&made->product, &made->piece.matmul, err);
    ls_set_team(team);
    if (made->product.desc) {
        made->scratch = ls_operand_bytes(&made->product, DNNL_ARG_SCRATCHPAD);
    } else {
        ls_matmul_release(made);
        *kernel = NULL;
    }
    return status;
}

int64_t ls_matmul_workspace(const ls_matmul_kernel *kernel, int threads) {
    return ls_min(threads, kernel->pieces) * kernel->scratch;
}

typedef struct {
    const ls_matmul_kernel *kernel;
    void *const *arguments;
    atomic_int *status;
    ls_error *err; /* for the part that fails first */
} product_job;

static char *piece_of(const product_job *job, ls_role role, int64_t piece) {
    return (char *)job->arguments[role] + piece * ls_argument_bytes(&job->kernel->piece, role);
}

static void products_task(const void *context, int part, int parts) {
    const product_job *job = context;
    const ls_matmul_kernel *kernel = job->kernel;
    char *scratch = job->arguments[LS_WORKSPACE];
    ls_span mine = ls_share(kernel->pieces, part, parts);
    ls_error cause;
    int status = 0, none = 0, team = ls_set_team(1);
    for (int64_t piece = mine.first; !status && piece < mine.end; piece++) {
        ls_operand operands[] = {
            {DNNL_ARG_SRC, piece_of(job, LS_X, piece)},
            {DNNL_ARG_WEIGHTS, piece_of(job, LS_X2, piece)},
            {DNNL_ARG_DST, piece_of(job, LS_Y, piece)},
            {DNNL_ARG_SCRATCHPAD, scratch ? scratch + part * kernel->scratch : NULL}};
        status = ls_run_primitive(&kernel->parts[part], &kernel->product, operands, &cause);
    }
    ls_set_team(team);
    if (status && atomic_compare_exchange_strong(job->status, &none, status)) *job->err = cause;
}

int ls_matmul_run(ls_matmul_kernel *kernel, const ls_call *call, ls_error *err) {
    int64_t parts = ls_min(call->threads, kernel->pieces);
    if (!kernel->parts && !(kernel->parts = calloc((size_t)parts, sizeof *kernel->parts)))
        return LS_FAIL(err, "no memory left for a kernel");
    kernel->part_count = parts;
    int team = ls_set_team(1);
    atomic_int status = ls_generate_primitive(&kernel->product, err);
    ls_set_team(team);
    LS_TRY(status);
    ls_parallel((int)parts, products_task, &(product_job){kernel, call->arguments, &status, err});
    return status;
}

void ls_matmul_release(ls_matmul_kernel *kernel) {
    if (!kernel) return;
    for (int64_t part = 0; part < kernel->part_count; part++)
        ls_end_execution(&kernel->parts[part]);
    free(kernel->parts);
    ls_release_primitive(&kernel->product);
    free(kernel);
}
