/* cuBLASLt's matrices are column-major, so to it each of ours is its own transpose. It is asked for
 * c' = b' a'. */
#include "kernels/cuda/blas.h"

#include <inttypes.h>
#include <stdlib.h>

struct ls_product_plan {
    ls_product product;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t chosen;
    size_t workspace;
};

static int check(cublasStatus_t status, const char *doing, ls_error *err) {
    if (status == CUBLAS_STATUS_SUCCESS) return 0;
    return LS_ERROR(err, status == CUBLAS_STATUS_ALLOC_FAILED ? LOCKSTEP_NO_FIT : LOCKSTEP_FAILED,
                    "cuBLASLt cannot %s: %s; CUBLASLT_LOG_LEVEL=1 tells more", doing,
                    cublasLtGetStatusString(status));
}

#define DESCRIBE(call) LS_TRY(check(call, "describe a product", err))

static int describe_matrix(cublasLtMatrixLayout_t *layout, const ls_matrix *matrix, int32_t batches,
                           int64_t rows, int64_t columns, ls_error *err) {
    static const cudaDataType types[] = {
        [LS_F32] = CUDA_R_32F, [LS_BF16] = CUDA_R_16BF, [LS_F16] = CUDA_R_16F};
    uint64_t height = (uint64_t)(matrix->turned_over ? rows : columns);
    uint64_t width = (uint64_t)(matrix->turned_over ? columns : rows);
    DESCRIBE(
        cublasLtMatrixLayoutCreate(layout, types[matrix->dtype], height, width, matrix->pitch));
    if (batches == 1) return 0;
    int64_t apart = rows * columns;
    DESCRIBE(cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                              sizeof batches));
    DESCRIBE(cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                              &apart, sizeof apart));
    return 0;
}

static int describe_product(ls_product_plan *plan, ls_precision precision, ls_error *err) {
    const ls_product *of = &plan->product;
    cublasComputeType_t sums =
        precision == LS_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    int32_t first = of->b.turned_over ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t second = of->a.turned_over ? CUBLAS_OP_T : CUBLAS_OP_N;
    DESCRIBE(cublasLtMatmulDescCreate(&plan->operation, sums, CUDA_R_32F));
    DESCRIBE(cublasLtMatmulDescSetAttribute(plan->operation, CUBLASLT_MATMUL_DESC_TRANSA, &first,
                                            sizeof first));
    DESCRIBE(cublasLtMatmulDescSetAttribute(plan->operation, CUBLASLT_MATMUL_DESC_TRANSB, &second,
                                            sizeof second));
    LS_TRY(describe_matrix(&plan->a, &of->a, (int32_t)of->batches, of->rows, of->depth, err));
    LS_TRY(describe_matrix(&plan->b, &of->b, (int32_t)of->batches, of->depth, of->columns, err));
    return describe_matrix(&plan->c, &of->c, (int32_t)of->batches, of->rows, of->columns, err);
}

/* Of every row in every turn. All arguments have 16 bytes. */
static uint32_t alignment_of(const ls_matrix *matrix) {
    int64_t bits =
        16 | (matrix->first | matrix->pitch | matrix->step) * ls_dtype_bytes(matrix->dtype);
    return (uint32_t)(bits & -bits);
}

static int state_limits(ls_product_plan *plan, ls_error *err) {
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } limits[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(&plan->product.b)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(&plan->product.a)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(&plan->product.c)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(&plan->product.c)},
        /* The parts of a sum that it splits stay in fp32, and are added in a second pass. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
    };
    DESCRIBE(cublasLtMatmulPreferenceCreate(&plan->preference));
    for (int i = 0; i < LS_COUNT(limits); i++)
        DESCRIBE(cublasLtMatmulPreferenceSetAttribute(plan->preference, limits[i].name,
                                                      &limits[i].value, sizeof limits[i].value));
    DESCRIBE(cublasLtMatmulPreferenceSetAttribute(plan->preference,
                                                  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                  &plan->workspace, sizeof plan->workspace));
    return 0;
}

int ls_product_plan_make(ls_product_plan **made, ls_device *device, const ls_product *product,
                         ls_precision precision, int64_t workspace, ls_error *err) {
    ls_product_plan *plan = *made = malloc(sizeof *plan);
    if (!plan) return LS_FAIL(err, "no memory left for a product's plan");
    *plan = (ls_product_plan){*product, .workspace = (size_t)workspace};
    if (!device->blas) LS_TRY(check(cublasLtCreate(&device->blas), "start on this GPU", err));
    LS_TRY(describe_product(plan, precision, err));
    LS_TRY(state_limits(plan, err));
    int found = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(device->blas, plan->operation, plan->b, plan->a, plan->c,
                                       plan->c, plan->preference, 1, &plan->chosen, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) LS_TRY(check(status, "plan a product", err));
    if (!status && found) return 0;
    return LS_ERROR(err, LOCKSTEP_NO_FIT,
                    "cuBLASLt has no algorithm for a product of %" PRId64 "x%" PRId64
                    " and %" PRId64 "x%" PRId64
                    " values; raise workspace, or try another micro_batch or precision",
                    product->rows, product->depth, product->depth, product->columns);
}

static void *address_of(const ls_matrix *matrix, void *const arguments[LS_ROLES], int64_t turn) {
    return (char *)arguments[matrix->role] +
           (matrix->first + turn * matrix->step) * ls_dtype_bytes(matrix->dtype);
}

int ls_product_plan_run(const ls_product_plan *plan, ls_device *device,
                        void *const arguments[LS_ROLES], int64_t turn, void *workspace,
                        ls_error *err) {
    const ls_product *of = &plan->product;
    float alpha = 1, beta = of->adds;
    void *c = address_of(&of->c, arguments, turn);
    return check(cublasLtMatmul(device->blas, plan->operation, &alpha,
                                address_of(&of->b, arguments, turn), plan->b,
                                address_of(&of->a, arguments, turn), plan->a, &beta, c, plan->c, c,
                                plan->c, &plan->chosen.algo, workspace, plan->workspace,
                                device->streams[LS_COMPUTE_STREAM]),
                 "run a product", err);
}

void ls_product_plan_free(ls_product_plan *plan) {
    if (!plan) return;
    if (plan->preference) (void)cublasLtMatmulPreferenceDestroy(plan->preference);
    if (plan->c) (void)cublasLtMatrixLayoutDestroy(plan->c);
    if (plan->b) (void)cublasLtMatrixLayoutDestroy(plan->b);
    if (plan->a) (void)cublasLtMatrixLayoutDestroy(plan->a);
    if (plan->operation) (void)cublasLtMatmulDescDestroy(plan->operation);
    free(plan);
}
