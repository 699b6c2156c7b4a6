/* cudnn.cc: the real cuDNN plans each convolution, and plain loops run it.
 *
 * The linker sends the back end's calls here. They are passed on, with a description of the GPU in
 * place of a handle, and noted. What runs is worked out from those notes alone: from what cuDNN
 * was told, not from what the back end meant.
 */
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sanitizer/lsan_interface.h>
#include <string>
#include <vector>

#include "tests/cuda/standin/convolution.h"

extern "C" {
#include "kernels/cuda/planner.h"
}

using namespace standin;

struct cudnnContext {
    ls_planner deviceless;
    cudaStream_t stream;
};

namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Attribute = cudnnBackendAttributeName_t;

struct Notes {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    std::map<Attribute, std::vector<char>> attributes;
    Descriptor graph; /* of an engine's configuration */
};

std::map<Descriptor, Notes> notes;
cudnnContext *only_handle;

/* cuDNN leaks when it plans without a driver. The stand-in counts descriptors itself. */
struct Unwatched {
#ifdef __SANITIZE_ADDRESS__
    Unwatched() {
        __lsan_disable();
    }
    ~Unwatched() {
        __lsan_enable();
    }
#endif
};

Notes &notes_on(Descriptor descriptor) {
    check_held(descriptor, "cuDNN descriptor");
    return notes[descriptor];
}

template <class T, size_t N> std::array<T, N> noted_array(Descriptor descriptor, Attribute name) {
    std::array<T, N> values;
    const std::vector<char> &bytes = notes_on(descriptor).attributes[name];
    if (!notes_on(descriptor).finalized) fail("a cuDNN descriptor was never finalized");
    if (bytes.size() != sizeof values)
        fail("cuDNN attribute %d is missing or has another size", name);
    memcpy(&values, bytes.data(), sizeof values);
    return values;
}

template <class T> T noted(Descriptor descriptor, Attribute name) {
    return noted_array<T, 1>(descriptor, name)[0];
}

/* A list that has an entry for depth at `place`, or lacks it, which is as if it were `flat`. */
template <size_t N>
std::array<int64_t, N> with_depth(Descriptor descriptor, Attribute name, int place, int64_t flat) {
    if (notes_on(descriptor).attributes[name].size() == N * sizeof(int64_t))
        return noted_array<int64_t, N>(descriptor, name);
    auto given = noted_array<int64_t, N - 1>(descriptor, name);
    std::array<int64_t, N> all;
    for (int i = 0; i < int(N); i++)
        all[i] = i == place ? flat : given[i - (i > place)];
    return all;
}

Tensor bind(Descriptor tensor, Descriptor pack) {
    auto [n, c, d, h, w] = with_depth<5>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 2, 1);
    if (with_depth<5>(tensor, CUDNN_ATTR_TENSOR_STRIDES, 2, h * w * c) !=
        std::array<int64_t, 5>{d * h * w * c, 1, h * w * c, w * c, c})
        fail("a tensor that is not dense, with its channels last");
    auto ids = noted_array<int64_t, LS_CONV_TENSORS>(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    auto pointers =
        noted_array<void *, LS_CONV_TENSORS>(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    auto id = noted<int64_t>(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    if (std::count(ids.begin(), ids.end(), id) != 1) fail("a tensor is not bound exactly once");
    auto type = noted<cudnnDataType_t>(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE);
    Tensor bound = {{n * d, h, w, c},
                    type == CUDNN_DATA_HALF       ? LS_F16
                    : type == CUDNN_DATA_BFLOAT16 ? LS_BF16
                                                  : LS_F32,
                    pointers[std::find(ids.begin(), ids.end(), id) - ids.begin()],
                    d};
    check_range(bound.range(), Space::DEVICE,
                int(noted<int64_t>(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)), "a cuDNN tensor");
    return bound;
}

struct Pass {
    ls_kernel_kind kind;
    int written;
    Attribute tensors[LS_CONV_TENSORS], convolution, alpha, beta;
};

#define ATTRIBUTE(pass, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##name
#define ATTRIBUTES(pass, x, w, y)                                                             \
    {ATTRIBUTE(pass, x), ATTRIBUTE(pass, w), ATTRIBUTE(pass, y)}, ATTRIBUTE(pass, CONV_DESC), \
        ATTRIBUTE(pass, ALPHA), ATTRIBUTE(pass, BETA)

Pass pass_of(Descriptor operation) {
    switch (notes_on(operation).type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return {LS_CONV, LS_CONV_OUTPUT, ATTRIBUTES(FORWARD, X, W, Y)};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return {LS_CONV_GRAD, LS_CONV_INPUT, ATTRIBUTES(BWD_DATA, DX, W, DY)};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return {LS_CONV_GRAD_WEIGHTS, LS_CONV_FILTER, ATTRIBUTES(BWD_FILTER, X, DW, DY)};
    default: fail("a cuDNN operation that is not modelled");
    }
}

struct Convolution {
    ls_kernel_kind kind;
    ls_window window;
    ls_depth depth;
    Tensor tensors[LS_CONV_TENSORS];
    int written;
    Range workspace;
    float alpha;
    bool adds;

    bool operator()() const {
        for (int i = 0; i < LS_CONV_TENSORS; i++)
            touch(tensors[i].range(), i == written ? Use::WRITE : Use::READ);
        scribble_on(workspace);
        const auto &[x, filter, y] = tensors;
        convolve(kind, x, filter, y, window, depth, alpha, adds);
        return true;
    }
};

Convolution convolution_of(Descriptor operation, Descriptor pack, int64_t workspace_bytes) {
    Pass pass = pass_of(operation);
    auto window = noted<Descriptor>(operation, pass.convolution);
    auto alpha = noted<float>(operation, pass.alpha), beta = noted<float>(operation, pass.beta);
    if ((beta != 0 && (beta != 1 || alpha != 1)) ||
        noted<cudnnConvolutionMode_t>(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE) !=
            CUDNN_CROSS_CORRELATION ||
        noted<cudnnDataType_t>(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != CUDNN_DATA_FLOAT)
        fail("a convolution that is not a plain cross-correlation with sums in fp32");

    Convolution job = {
        pass.kind,    {},
        {},           {},
        pass.written, {noted<void *>(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE), workspace_bytes},
        alpha,        beta == 1};
    for (int i = 0; i < LS_CONV_TENSORS; i++)
        job.tensors[i] = bind(noted<Descriptor>(operation, pass.tensors[i]), pack);
    if (workspace_bytes) check_range(job.workspace, Space::DEVICE, 16, "cuDNN's workspace");
    for (int i = 0; i < LS_CONV_TENSORS; i++) {
        Range range = job.tensors[i].range();
        if (range.overlaps(job.workspace)) fail("cuDNN's workspace runs into a tensor");
        if (i != job.written && range.overlaps(job.tensors[job.written].range()))
            fail("a convolution's output overlaps an input");
    }

    const auto &[x, filter, y] = job.tensors;
    auto stride = with_depth<3>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 0, 1);
    auto padding = with_depth<3>(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0, 0);
    auto dilation = with_depth<3>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 0, 1);
    job.window = {{filter.shape.h, filter.shape.w},
                  {stride[1], stride[2]},
                  {padding[1], padding[2]},
                  {dilation[1], dilation[2]}};
    job.depth = {x.depth, y.depth, filter.depth, stride[0], padding[0], dilation[0]};
    return job;
}

size_t size_of(cudnnBackendAttributeType_t type) {
    if (type == CUDNN_TYPE_CHAR) return 1;
    bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return wide ? 8 : 4;
}

} // namespace

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap needs these names. */
extern "C" {

decltype(cudnnBackendCreateDescriptor) __real_cudnnBackendCreateDescriptor;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t *handle) {
    ls_error err;
    current_gpu();
    if (made_to_fail("cudnnCreate")) return CUDNN_STATUS_NOT_INITIALIZED;
    hold(*handle = only_handle = new cudnnContext{}, "cuDNN handle");
    if (ls_planner_open_deviceless(&only_handle->deviceless, &model(), &err))
        fail("%s", err.message);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
    let_go(handle, "cuDNN handle");
    ls_planner_close(&handle->deviceless);
    delete handle;
    only_handle = nullptr;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    check_held(handle, "cuDNN handle");
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                  Descriptor *descriptor) {
    [[maybe_unused]] Unwatched unwatched;
    if (made_to_fail("cudnnBackendCreateDescriptor"))
        return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    if (cudnnStatus_t status = __real_cudnnBackendCreateDescriptor(type, descriptor)) return status;
    hold(*descriptor, "cuDNN descriptor");
    notes[*descriptor].type = type;
    if (type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR || !only_handle) return CUDNN_STATUS_SUCCESS;
    return __real_cudnnBackendSetAttribute(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           &only_handle->deviceless.properties);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Descriptor descriptor) {
    let_go(descriptor, "cuDNN descriptor");
    notes.erase(descriptor);
    return __real_cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Descriptor descriptor, Attribute name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void *values) {
    [[maybe_unused]] Unwatched unwatched;
    const char *bytes = static_cast<const char *>(values);
    notes_on(descriptor).attributes[name].assign(bytes, bytes + count * size_of(type));
    if (type != CUDNN_TYPE_HANDLE)
        return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
    check_held(*static_cast<const cudnnHandle_t *>(values), "cuDNN handle");
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
    return __real_cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           &only_handle->deviceless.properties);
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Descriptor descriptor, Attribute name,
                                              cudnnBackendAttributeType_t type, int64_t most,
                                              int64_t *count, void *values) {
    [[maybe_unused]] Unwatched unwatched;
    for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < most; i++)
        notes_on(static_cast<Descriptor *>(values)[i]).graph =
            noted<Descriptor>(descriptor, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    return __real_cudnnBackendGetAttribute(descriptor, name, type, most, count, values);
}

cudnnStatus_t __wrap_cudnnBackendFinalize(Descriptor descriptor) {
    [[maybe_unused]] Unwatched unwatched;
    if (made_to_fail("cudnnBackendFinalize"))
        return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    cudnnStatus_t status = __real_cudnnBackendFinalize(descriptor);
    notes_on(descriptor).finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* What a test wants wrong with this engine on this GPU, or nothing. */
static std::string flaw_of(Descriptor config, ls_kernel_kind pass) {
    const char *wish = getenv("LOCKSTEP_STANDIN_ENGINE");
    char name[32], flaw[32];
    int gpu = current_gpu();
    if (!wish) return "";
    if (sscanf(wish, "%31[^:]:%31[^:]:%d", name, flaw, &gpu) < 2) fail("cannot read '%s'", wish);
    [[maybe_unused]] Unwatched unwatched;
    Descriptor engine;
    int64_t count, index;
    if (__real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
        __real_cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                        CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) ||
        __real_cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1,
                                        &count, &index) ||
        __real_cudnnBackendDestroyDescriptor(engine))
        fail("cuDNN does not tell a plan's engine");
    bool meant =
        gpu == current_gpu() && name == ls_kernel_table[pass].name + ("/" + std::to_string(index));
    return meant ? flaw : "";
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor pack) {
    if (fault || made_to_fail("cudnnBackendExecute")) return CUDNN_STATUS_EXECUTION_FAILED;
    check_held(handle, "cuDNN handle");
    auto config = noted<Descriptor>(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    Descriptor graph = notes_on(config).graph;
    if (noted<cudnnHandle_t>(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != handle ||
        noted<cudnnHandle_t>(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE) != handle)
        fail("a plan runs on another handle than it was made for");
    int64_t count, workspace;
    if (cudnnStatus_t status =
            __real_cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                            CUDNN_TYPE_INT64, 1, &count, &workspace))
        return status;
    Convolution job =
        convolution_of(noted<Descriptor>(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS), pack, workspace);
    std::string flaw = flaw_of(config, job.kind);
    if (flaw == "fails" || !take_for("kernels")) return CUDNN_STATUS_EXECUTION_FAILED;
    enqueue_kernel(handle->stream, "a convolution", [=] {
        static uint8_t runs;
        job();
        if (flaw == "wavers") *static_cast<uint8_t *>(job.tensors[job.written].data) ^= ++runs % 2;
        if (flaw == "crashes") fault = cudaErrorIllegalAddress;
        return true;
    });
    return CUDNN_STATUS_SUCCESS;
}
}
/* NOLINTEND(bugprone-reserved-identifier) */
