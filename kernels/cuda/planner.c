#include "kernels/cuda/planner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "kernels/cuda/descriptors.h"

int ls_planner_open(ls_planner *planner, cudaStream_t stream, ls_error *err) {
    LS_TRY(ls_cudnn_check(cudnnCreate(&planner->handle), "start on this GPU", err));
    return ls_cudnn_check(cudnnSetStream(planner->handle, stream), "use the stream", err);
}

/* Volta and older went with cuDNN 9.11, and with CUDA 13. */
bool ls_planner_knows(const ls_gpu *gpu) {
    return gpu->capability >= 75 || (cudnnGetVersion() < 91100 && cudnnGetCudartVersion() < 13000);
}

/* The keys are those that cuDNN writes when it is asked to describe a real GPU. */
int ls_planner_open_deviceless(ls_planner *planner, const ls_gpu *gpu, ls_error *err) {
    char json[1024];
    int length =
        snprintf(json, sizeof json,
                 "{\"deviceName\":\"%s\",\"deviceVer\":%d,\"totalGlobalMem\":%" PRId64 ","
                 "\"multiProcessorCount\":%d,\"maxCtasPerSM\":%d,\"maxThreadsPerSM\":%d,"
                 "\"maxSharedMemoryPerBlockOptin\":%d,\"reservedSharedMemoryPerBlock\":%d,"
                 "\"l2CacheSize\":%d,\"smClockRateKHz\":%d,\"memClockRateKHz\":%d,\"driverVer\":%d,"
                 "\"warpSize\":32,\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],"
                 "\"maxGridSize\":[2147483647,65535,65535],\"maxSharedMemoryPerBlock\":49152,"
                 "\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,\"supportCoopLaunch\":1,"
                 "\"cudaDeviceId\":0,\"pciDeviceId\":0,\"isTccDriver\":0}",
                 gpu->name, gpu->capability * 10, gpu->usable_mib * LS_MIB, gpu->processors,
                 gpu->blocks_per_processor, gpu->threads_per_processor, gpu->shared_bytes,
                 gpu->reserved_shared_bytes, gpu->cache_mib << 20, gpu->clock_mhz * 1000,
                 gpu->memory_mhz * 1000, (int)cudnnGetCudartVersion());
    ls_builder builder = {0};
    planner->properties = ls_descriptor_new(&builder, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    LS_SET(&builder, planner->properties, DEVICEPROP_JSON_REPRESENTATION, CHAR, length + 1, json);
    ls_descriptor_finish(&builder, planner->properties);
    return ls_cudnn_check(builder.status, "imagine this GPU", err);
}

void ls_planner_close(ls_planner *planner) {
    if (planner->handle) (void)cudnnDestroy(planner->handle);
    if (planner->properties) (void)cudnnBackendDestroyDescriptor(planner->properties);
}

#define ATTRIBUTE(pass, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##name
#define PASS(text, type, pass, input, filter, output)                                   \
    {                                                                                   \
        text, CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR,                  \
            {ATTRIBUTE(pass, input), ATTRIBUTE(pass, filter), ATTRIBUTE(pass, output)}, \
            ATTRIBUTE(pass, CONV_DESC), ATTRIBUTE(pass, ALPHA), ATTRIBUTE(pass, BETA)   \
    }

static const struct pass {
    const char *text;
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t tensors[LS_CONV_TENSORS], convolution, alpha, beta;
} passes[LS_KERNEL_KINDS] = {
    [LS_CONV] = PASS("the output", FORWARD, FORWARD, X, W, Y),
    [LS_CONV_GRAD] = PASS("the input gradient", BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [LS_CONV_GRAD_WEIGHTS] = PASS("the weight gradient", BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
};

static const int64_t tensor_ids[LS_CONV_TENSORS] = {'x', 'w', 'y'};

/* The axes that a window slides along: depth, height and width, or the last two. */
static int spatial_axes(const ls_kernel_desc *desc) {
    return 2 + ls_takes_volumes(desc);
}

/* cuDNN lists channels before those axes; the strides put them last. */
static ls_descriptor describe_tensor(ls_builder *builder, int64_t id, ls_shape images,
                                     int64_t depth, const ls_kernel_desc *desc) {
    static const cudnnDataType_t types[] = {
        [LS_F32] = CUDNN_DATA_FLOAT, [LS_BF16] = CUDNN_DATA_BFLOAT16, [LS_F16] = CUDNN_DATA_HALF};
    int rank = 2 + spatial_axes(desc);
    int64_t image = ls_sample_elements(images);
    int64_t sizes[5] = {images.n / depth, images.c, depth}, strides[5] = {depth * image, 1, image};
    sizes[rank - 2] = images.h;
    sizes[rank - 1] = images.w;
    strides[rank - 2] = images.w * images.c;
    strides[rank - 1] = images.c;
    ls_descriptor tensor = ls_descriptor_new(builder, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    LS_SET(builder, tensor, TENSOR_UNIQUE_ID, INT64, 1, &id);
    LS_SET(builder, tensor, TENSOR_DATA_TYPE, DATA_TYPE, 1,
           &types[ls_activation_dtype(desc->precision)]);
    LS_SET(builder, tensor, TENSOR_DIMENSIONS, INT64, rank, sizes);
    LS_SET(builder, tensor, TENSOR_STRIDES, INT64, rank, strides);
    LS_SET(builder, tensor, TENSOR_BYTE_ALIGNMENT, INT64, 1, &(int64_t){16});
    return ls_descriptor_finish(builder, tensor);
}

static ls_descriptor describe_window(ls_builder *builder, const ls_kernel_desc *desc) {
    const ls_window *window = &desc->window;
    const ls_depth *depth = &desc->conv.depth;
    int64_t axes = spatial_axes(desc), first = 3 - axes;
    int64_t before[] = {depth->padding, window->padding.h, window->padding.w};
    int64_t after[] = {before[0] + desc->conv.uneven.d, before[1] + desc->conv.uneven.h,
                       before[2] + desc->conv.uneven.w};
    int64_t stride[] = {depth->stride, window->stride.h, window->stride.w};
    int64_t dilation[] = {depth->dilation, window->dilation.h, window->dilation.w};
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    ls_descriptor convolution = ls_descriptor_new(builder, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    LS_SET(builder, convolution, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &sums);
    LS_SET(builder, convolution, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode);
    LS_SET(builder, convolution, CONVOLUTION_SPATIAL_DIMS, INT64, 1, &axes);
    LS_SET(builder, convolution, CONVOLUTION_PRE_PADDINGS, INT64, axes, before + first);
    LS_SET(builder, convolution, CONVOLUTION_POST_PADDINGS, INT64, axes, after + first);
    LS_SET(builder, convolution, CONVOLUTION_FILTER_STRIDES, INT64, axes, stride + first);
    LS_SET(builder, convolution, CONVOLUTION_DILATIONS, INT64, axes, dilation + first);
    return ls_descriptor_finish(builder, convolution);
}

/* cuDNN tells the groups from the filter's depth. */
static ls_descriptor describe_graph(ls_builder *builder, const ls_planner *planner,
                                    const ls_kernel_desc *desc) {
    const struct pass *pass = &passes[desc->kind];
    ls_depth depth = ls_depth_of(desc);
    int64_t depths[LS_CONV_TENSORS] = {depth.x, depth.size, depth.y};
    ls_shape filter = {desc->y.c * depth.size, desc->window.size.h, desc->window.size.w,
                       desc->x.c / desc->conv.groups};
    ls_shape shapes[LS_CONV_TENSORS] = {desc->x, filter, desc->y};
    ls_descriptor tensors[LS_CONV_TENSORS], convolution = describe_window(builder, desc);
    for (int i = 0; i < LS_CONV_TENSORS; i++)
        tensors[i] = describe_tensor(builder, tensor_ids[i], shapes[i], depths[i], desc);

    ls_descriptor operation = ls_descriptor_new(builder, pass->operation);
    for (int i = 0; i < LS_CONV_TENSORS; i++)
        ls_descriptor_link(builder, operation, pass->tensors[i], tensors[i]);
    ls_descriptor_link(builder, operation, pass->convolution, convolution);
    ls_descriptor_set(builder, operation, pass->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    float beta = desc->gradient.adds_to_dx ? 1 : 0;
    ls_descriptor_set(builder, operation, pass->beta, CUDNN_TYPE_FLOAT, 1, &beta);
    ls_descriptor_finish(builder, operation);

    ls_descriptor graph = ls_descriptor_new(builder, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    ls_descriptor_link(builder, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    if (planner->handle) LS_SET(builder, graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &planner->handle);
    return ls_descriptor_finish(builder, graph);
}

/* TF32 has no note of its own: in true fp32, any use of tensor cores is ruled out. */
static bool is_faithful(ls_builder *builder, ls_descriptor engine, ls_precision precision) {
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count =
        LS_GET(builder, engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, LS_COUNT(notes), notes);
    for (int64_t i = 0; i < count; i++)
        if (notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
            notes[i] == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
            notes[i] == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
            (notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == LS_FP32))
            return false;
    return true;
}

/* cuDNN offers engines that it then refuses, with all kinds of status. A lack of memory is never
 * such a refusal: to move on would let ranks choose different engines. */
static bool finish_unless_refused(ls_builder *builder, ls_descriptor descriptor) {
    if (builder->status) return false;
    cudnnStatus_t status = cudnnBackendFinalize(descriptor);
    if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED)
        builder->status = status;
    return status == CUDNN_STATUS_SUCCESS;
}

struct ls_conv_plan {
    ls_builder builder; /* keeps alive all that the plan was made from */
    ls_descriptor chosen;
    int64_t workspace; /* of the chosen plan; until then, the least of those that were too large */
    ls_engine engine;  /* the last one looked at */
    bool met_a_ban;
};

static bool may_use(ls_conv_plan *plan, const ls_planner *planner, ls_descriptor config,
                    const ls_kernel_desc *desc) {
    ls_builder *builder = &plan->builder;
    int kept = builder->count;
    int64_t index = -1;
    ls_descriptor engine = ls_descriptor_new(builder, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    LS_GET(builder, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine);
    LS_GET(builder, engine, ENGINE_GLOBAL_INDEX, INT64, 1, &index);
    bool faithful = is_faithful(builder, engine, desc->precision);
    ls_builder_trim(builder, kept);
    plan->engine = ls_engine_of(desc->kind, ls_phrase_of("%" PRId64, index).text);
    bool banned = ls_is_banned(plan->engine, planner->banned_engines);
    plan->met_a_ban |= faithful && banned;
    return faithful && !banned;
}

static void try_engine(ls_conv_plan *plan, const ls_planner *planner, ls_descriptor config,
                       int64_t workspace_limit) {
    ls_builder *builder = &plan->builder;
    int kept = builder->count;
    int64_t workspace = INT64_MAX;
    ls_descriptor candidate = ls_descriptor_new(builder, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (planner->handle)
        LS_SET(builder, candidate, EXECUTION_PLAN_HANDLE, HANDLE, 1, &planner->handle);
    else
        ls_descriptor_link(builder, candidate, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                           planner->properties);
    ls_descriptor_link(builder, candidate, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (finish_unless_refused(builder, candidate))
        LS_GET(builder, candidate, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &workspace);
    plan->workspace = ls_min(plan->workspace, workspace);
    if (workspace <= workspace_limit && workspace < INT64_MAX)
        plan->chosen = candidate;
    else
        ls_builder_trim(builder, kept);
}

static void try_ranking(ls_conv_plan *plan, const ls_planner *planner, ls_descriptor graph,
                        cudnnBackendHeurMode_t mode, const ls_kernel_desc *desc,
                        int64_t workspace_limit) {
    ls_builder *builder = &plan->builder;
    int kept = builder->count;
    ls_descriptor ranking = ls_descriptor_new(builder, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    ls_descriptor_link(builder, ranking, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    LS_SET(builder, ranking, ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    if (!planner->handle)
        ls_descriptor_link(builder, ranking, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, planner->properties);
    if (finish_unless_refused(builder, ranking)) {
        ls_descriptor configs[LS_MOST_ENGINES];
        for (int i = 0; i < LS_MOST_ENGINES; i++)
            configs[i] = ls_descriptor_new(builder, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
        int64_t count = LS_GET(builder, ranking, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR,
                               LS_MOST_ENGINES, configs);
        for (int64_t i = 0; i < count && !plan->chosen; i++)
            if (may_use(plan, planner, configs[i], desc))
                try_engine(plan, planner, configs[i], workspace_limit);
    }
    if (!plan->chosen) ls_builder_trim(builder, kept);
}

static int explain_no_plan(const ls_conv_plan *plan, const ls_kernel_desc *desc, ls_error *err) {
    char what[256];
    snprintf(what, sizeof what,
             "%s of a %" PRId64 "x%" PRId64 " convolution from %" PRId64 " to %" PRId64
             " channels, on %s of %" PRId64 "x%" PRId64,
             passes[desc->kind].text, desc->window.size.h, desc->window.size.w, desc->conv.channels,
             desc->y.c, ls_counted(desc->x.n / ls_depth_of(desc).x, "sample").text, desc->x.h,
             desc->x.w);
    if (plan->workspace == INT64_MAX && plan->met_a_ban)
        return LS_ERROR(
            err, LOCKSTEP_NO_FIT,
            "every repeatable engine that cuDNN has for %s is banned; ban fewer, or try "
            "another micro_batch or precision",
            what);
    if (plan->workspace == INT64_MAX)
        return LS_ERROR(
            err, LOCKSTEP_NO_FIT,
            "cuDNN has no repeatable engine for %s; try another micro_batch or precision", what);
    return LS_ERROR(err, LOCKSTEP_NO_FIT,
                    "cuDNN needs a workspace of %s for %s; raise workspace or lower micro_batch",
                    ls_bytes_text(plan->workspace).text, what);
}

int ls_conv_plan_make(ls_conv_plan **made, ls_kernel_needs *needs, const ls_planner *planner,
                      const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    ls_conv_plan *plan = *made = calloc(1, sizeof *plan);
    if (!plan) return LS_FAIL(err, "no memory left for a convolution's plan");
    plan->workspace = INT64_MAX;
    ls_descriptor graph = describe_graph(&plan->builder, planner, desc);
    try_ranking(plan, planner, graph, CUDNN_HEUR_MODE_A, desc, workspace_limit);
    if (!plan->chosen)
        try_ranking(plan, planner, graph, CUDNN_HEUR_MODE_FALLBACK, desc, workspace_limit);
    LS_TRY(ls_cudnn_check(plan->builder.status, "plan a convolution", err));
    *needs = (ls_kernel_needs){.workspace = plan->workspace, .engine = plan->engine};
    return plan->chosen ? 0 : explain_no_plan(plan, desc, err);
}

int ls_conv_plan_run(const ls_conv_plan *plan, const ls_planner *planner,
                     void *const tensors[LS_CONV_TENSORS], void *workspace, ls_error *err) {
    ls_builder builder = {0};
    ls_descriptor pack = ls_descriptor_new(&builder, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    LS_SET(&builder, pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, LS_CONV_TENSORS, tensors);
    LS_SET(&builder, pack, VARIANT_PACK_UNIQUE_IDS, INT64, LS_CONV_TENSORS, tensor_ids);
    LS_SET(&builder, pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace);
    ls_descriptor_finish(&builder, pack);
    if (!builder.status) builder.status = cudnnBackendExecute(planner->handle, plan->chosen, pack);
    ls_builder_trim(&builder, 0);
    return ls_cudnn_check(builder.status, "run a convolution", err);
}

void ls_conv_plan_free(ls_conv_plan *plan) {
    if (plan) ls_builder_trim(&plan->builder, 0);
    free(plan);
}
