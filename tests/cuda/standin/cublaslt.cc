/* cublaslt.cc: cuBLASLt's matrix product, by plain loops. The real one cannot plan without a GPU.
 *
 * It keeps to the manual: column-major matrices, the pairs of types that are listed, and no less
 * alignment or workspace than the algorithm was chosen for.
 */
#include <algorithm>
#include <array>
#include <cstring>
#include <cublasLt.h>
#include <vector>

#include "tests/cuda/standin/convolution.h"

extern "C" {
#include "kernels/convert.h"
}

using namespace standin;

struct cublasLtContext {};

namespace {

struct Operation {
    int32_t turns[2];
};

struct Layout {
    ls_dtype dtype;
    int64_t rows, columns, pitch;
    int32_t batches = 1;
    int64_t apart = 0;

    Range range(const void *start) const {
        return {start,
                ((batches - 1) * apart + (columns - 1) * pitch + rows) * ls_dtype_bytes(dtype)};
    }
};

struct Limits {
    uint32_t alignments[4] = {256, 256, 256, 256}, reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint64_t workspace = 0;
};

template <class Handle, class T> cublasStatus_t create(Handle *handle, T value) {
    hold(*handle = reinterpret_cast<Handle>(new T(value)), "cuBLASLt object");
    return CUBLAS_STATUS_SUCCESS;
}

template <class T> T &as(const void *handle) {
    check_held(handle, "cuBLASLt object");
    return *static_cast<T *>(const_cast<void *>(handle));
}

template <class T> cublasStatus_t destroy(const void *handle) {
    T *object = &as<T>(handle);
    let_go(handle, "cuBLASLt object");
    delete object;
    return CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t set(T &field, const void *value, size_t size) {
    if (size != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(&field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

/* A matrix with its sums' index running fastest. */
std::vector<float> along_depth(const void *start, const Layout &layout, int64_t batch,
                               bool down_columns) {
    std::vector<float> values(layout.rows * layout.columns);
    for (int64_t column = 0; column < layout.columns; column++)
        for (int64_t row = 0; row < layout.rows; row++)
            values[down_columns ? column * layout.rows + row : row * layout.columns + column] =
                ls_load(start, batch * layout.apart + column * layout.pitch + row, layout.dtype);
    return values;
}

struct Product {
    Operation operation;
    const void *a, *b;
    void *c;
    Layout of_a, of_b, of_c;
    float beta;
    Range workspace;

    bool operator()() const {
        touch(of_a.range(a), Use::READ);
        touch(of_b.range(b), Use::READ);
        touch(of_c.range(c), Use::WRITE);
        scribble_on(workspace);
        for (int64_t batch = 0; batch < of_c.batches; batch++)
            multiply(batch);
        return true;
    }

    void multiply(int64_t batch) const {
        std::vector<float> left = along_depth(a, of_a, batch, operation.turns[0] == CUBLAS_OP_T);
        std::vector<float> right = along_depth(b, of_b, batch, operation.turns[1] == CUBLAS_OP_N);
        int64_t depth = int64_t(left.size()) / of_c.rows;
        for (int64_t column = 0; column < of_c.columns; column++)
            for (int64_t row = 0; row < of_c.rows; row++) {
                int64_t at = batch * of_c.apart + column * of_c.pitch + row;
                float sum = dot(&left[row * depth], &right[column * depth], depth);
                ls_store(c, at, of_c.dtype,
                         beta == 0 ? sum : sum + beta * ls_load(c, at, of_c.dtype));
            }
    }
};

bool is_supported(const Operation &operation, const Layout &a, const Layout &b, const Layout &c) {
    bool a_turned = operation.turns[0] == CUBLAS_OP_T, b_turned = operation.turns[1] == CUBLAS_OP_T;
    return (a_turned ? a.columns : a.rows) == c.rows &&
           (b_turned ? b.rows : b.columns) == c.columns &&
           (a_turned ? a.rows : a.columns) == (b_turned ? b.columns : b.rows) &&
           a.batches == c.batches && b.batches == c.batches && a.dtype == b.dtype &&
           (c.dtype == a.dtype || c.dtype == LS_F32);
}

} // namespace

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    current_gpu();
    return made_to_fail(__func__) ? CUBLAS_STATUS_NOT_INITIALIZED
                                  : create(handle, cublasLtContext{});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return destroy<cublasLtContext>(handle);
}

const char *cublasLtGetStatusString(cublasStatus_t) {
    return "an unspecified failure";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t sums,
                                        cudaDataType_t scale) {
    if ((sums != CUBLAS_COMPUTE_32F && sums != CUBLAS_COMPUTE_32F_FAST_TF32) || scale != CUDA_R_32F)
        fail("a product whose sums are not in fp32");
    return create(operation, Operation{{CUBLAS_OP_N, CUBLAS_OP_N}});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void *value, size_t size) {
    if (name != CUBLASLT_MATMUL_DESC_TRANSA && name != CUBLASLT_MATMUL_DESC_TRANSB)
        fail("an attribute of a product that is not modelled");
    return set(as<Operation>(operation).turns[name == CUBLASLT_MATMUL_DESC_TRANSB], value, size);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
    if (!rows || !columns || pitch < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
    ls_dtype dtype = type == CUDA_R_16BF ? LS_BF16 : type == CUDA_R_16F ? LS_F16 : LS_F32;
    return create(layout, Layout{dtype, int64_t(rows), int64_t(columns), pitch});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void *value, size_t size) {
    switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(as<Layout>(layout).batches, value, size);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return set(as<Layout>(layout).apart, value, size);
    default: fail("an attribute of a matrix that is not modelled");
    }
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    return create(preference, Limits{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy<Limits>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t size) {
    Limits &limits = as<Limits>(preference);
    switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(limits.workspace, value, size);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(limits.reductions, value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return set(limits.alignments[0], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return set(limits.alignments[1], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set(limits.alignments[2], value, size);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set(limits.alignments[3], value, size);
    default: fail("a preference that is not modelled");
    }
}

/* The algorithm that it offers needs all that the limits allow. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *count) {
    as<cublasLtContext>(handle);
    const Limits &limits = as<Limits>(preference);
    if (limits.reductions & ~uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE})
        fail("a product whose partial sums may be rounded");
    if (!is_supported(as<Operation>(operation), as<Layout>(a), as<Layout>(b), as<Layout>(c)))
        return CUBLAS_STATUS_INVALID_VALUE;
    static_assert(sizeof limits <= sizeof results->algo);
    *results = {};
    memcpy(&results->algo, &limits, sizeof limits);
    results->workspaceSize = limits.workspace;
    *count = !made_to_fail(__func__);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t of_a,
                              const void *b, cublasLtMatrixLayout_t of_b, const void *beta,
                              const void *c, cublasLtMatrixLayout_t of_c, void *d,
                              cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    if (fault || made_to_fail(__func__)) return CUBLAS_STATUS_EXECUTION_FAILED;
    as<cublasLtContext>(handle);
    if (c != d || of_c != of_d || *static_cast<const float *>(alpha) != 1)
        fail("a product that is not modelled");
    Limits limits;
    memcpy(static_cast<void *>(&limits), algorithm, sizeof limits);
    if (workspace_bytes < limits.workspace) return CUBLAS_STATUS_INVALID_VALUE;
    Product product = {as<Operation>(operation),
                       a,
                       b,
                       d,
                       as<Layout>(of_a),
                       as<Layout>(of_b),
                       as<Layout>(of_c),
                       *static_cast<const float *>(beta),
                       {workspace, int64_t(workspace_bytes)}};
    if (workspace_bytes) check_range(product.workspace, Space::DEVICE, 256, "cuBLASLt's workspace");
    const std::array<std::pair<const void *, Layout>, 4> matrices = {
        {{a, product.of_a}, {b, product.of_b}, {c, product.of_c}, {d, product.of_c}}};
    for (size_t i = 0; i < matrices.size(); i++) {
        const auto &[start, layout] = matrices[i];
        check_range(layout.range(start), Space::DEVICE, int(limits.alignments[i]),
                    "a product's matrix");
        if (layout.range(start).overlaps(product.workspace))
            fail("cuBLASLt's workspace runs into a matrix");
        if (i < 2 && layout.range(start).overlaps(product.of_c.range(c)))
            fail("a product overlaps one of its factors");
    }
    enqueue_kernel(stream, "a product", product);
    return CUBLAS_STATUS_SUCCESS;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
