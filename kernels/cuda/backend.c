/* backend.c: turns a descriptor into the libraries' plans and kernel launches, and queues them. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/needs.h"

/* LS_CONV_GRAD is cuDNN's alone, LS_CLEAR is the runtime's, and small kernels are jobs. */
static ls_chooser *const choosers[LS_KERNEL_KINDS] = {
    [LS_INPUT] = ls_cuda_input,
    [LS_FOLD] = ls_cuda_fold,
    [LS_CONV] = ls_cuda_after_conv,
    [LS_CONV_GRAD_WEIGHTS] = ls_cuda_after_conv_grad_weights,
    [LS_NORM_MEASURE] = ls_cuda_norm_measure,
    [LS_NORM_RECALL] = ls_cuda_norm_recall,
    [LS_NORM] = ls_cuda_norm,
    [LS_NORM_GRAD] = ls_cuda_norm_grad,
    [LS_NORM_POOL] = ls_cuda_maxpool,
    [LS_NORM_POOL_GRAD] = ls_cuda_norm_grad,
    [LS_GROUPNORM] = ls_cuda_groupnorm,
    [LS_GROUPNORM_GRAD] = ls_cuda_norm_grad,
    [LS_ACTIVATION] = ls_cuda_activation,
    [LS_ACTIVATION_GRAD] = ls_cuda_activation_grad,
    [LS_MAXPOOL] = ls_cuda_maxpool,
    [LS_MAXPOOL_GRAD] = ls_cuda_pool_grad,
    [LS_AVGPOOL] = ls_cuda_avgpool,
    [LS_AVGPOOL_GRAD] = ls_cuda_pool_grad,
    [LS_DROPOUT] = ls_cuda_dropout,
    [LS_TRANSPOSE] = ls_cuda_transpose,
    [LS_MIX] = ls_cuda_mix,
    [LS_FIND_LENGTHS] = ls_cuda_sequence,
    [LS_EMBEDDING] = ls_cuda_sequence,
    [LS_EMBEDDING_GRAD] = ls_cuda_sequence,
    [LS_REORDER_FOR_LSTM] = ls_cuda_reorder_lstm,
    [LS_REORDER_FOR_LSTM_GRAD] = ls_cuda_reorder_lstm,
    [LS_LSTM] = ls_cuda_lstm,
    [LS_LSTM_GRAD] = ls_cuda_lstm_grad,
    [LS_SEQUENCE_POOL] = ls_cuda_sequence,
    [LS_SEQUENCE_POOL_GRAD] = ls_cuda_sequence,
    [LS_ELEMENTWISE] = ls_cuda_elementwise,
    [LS_COPY] = ls_cuda_elementwise,
    [LS_REDUCE] = ls_cuda_reduce,
    [LS_GATHER] = ls_cuda_gather,
    [LS_MATMUL] = ls_cuda_matmul,
    [LS_SOFTMAX] = ls_cuda_rows,
    [LS_SOFTMAX_GRAD] = ls_cuda_rows,
    [LS_STANDARDIZE] = ls_cuda_rows,
    [LS_STANDARDIZE_GRAD] = ls_cuda_rows,
    [LS_LOSS] = ls_cuda_loss,
    [LS_PIXEL_LOSS] = ls_cuda_pixel_loss,
    [LS_FIND_PLACES] = ls_cuda_tallies,
    [LS_ALIGN_TALLIES] = ls_cuda_tallies,
    [LS_CHECK_STEP] = ls_cuda_check_step,
    [LS_BLOCK_SQUARES] = ls_cuda_block_squares,
    [LS_CLIP] = ls_cuda_clip,
    [LS_BLOCK_NORMS] = ls_cuda_block_norms,
    [LS_TRUST] = ls_cuda_trust,
    [LS_UPDATE] = ls_cuda_update,
    [LS_AVERAGE] = ls_cuda_average,
    [LS_SCRAMBLE] = ls_cuda_digest,
    [LS_DIGEST] = ls_cuda_digest,
};

struct ls_kernel {
    ls_work work; /* without its arguments */
    ls_launches launches;
    ls_conv_plan *plan;
    ls_product_plan *products[LS_MOST_LAUNCHES];
    int64_t own_workspace; /* a library's lies after it */
};

static ls_divisors divisors_of(int64_t h, int64_t w) {
    return (ls_divisors){ls_divisor_of(h), ls_divisor_of(w)};
}

static int plan_convolution(ls_kernel *kernel, ls_kernel_needs *needs, const ls_planner *planner,
                            int64_t room, ls_error *err) {
    const ls_kernel_desc *desc = &kernel->work.desc;
    ls_kernel_needs taken = {ls_assumed_workspace(desc, room), .engine = needs->engine};
    if (planner->handle || planner->properties)
        LS_TRY(ls_conv_plan_make(&kernel->plan, &taken, planner, desc, room, err));
    needs->workspace += taken.workspace;
    needs->engine = taken.engine;
    return 0;
}

static int plan_products(ls_kernel *kernel, ls_kernel_needs *needs, ls_device *device, int64_t room,
                         ls_error *err) {
    const ls_kernel_desc *desc = &kernel->work.desc;
    int64_t workspace = ls_cuda_blas_workspace(desc, room);
    needs->workspace += workspace;
    for (int i = 0; device->planner.handle && i < kernel->launches.count; i++)
        if (!kernel->launches.at[i].entry)
            LS_TRY(ls_product_plan_make(&kernel->products[i], device,
                                        &kernel->launches.at[i].product, desc->precision, workspace,
                                        err));
    return 0;
}

static void release(ls_kernel *kernel) {
    if (!kernel) return;
    ls_conv_plan_free(kernel->plan);
    for (int i = 0; i < kernel->launches.count; i++)
        ls_product_plan_free(kernel->products[i]);
    free(kernel);
}

static int prepare(ls_kernel **prepared, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    *prepared = NULL;
    LS_TRY(ls_cuda_own_needs(needs, desc, workspace_limit, err));
    ls_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return LS_FAIL(err, "no memory left for a kernel");
    kernel->own_workspace = needs->workspace;
    kernel->work =
        (ls_work){.desc = *desc,
                  .tiling = ls_tiling_of(desc),
                  .by_x = divisors_of(desc->x.h, desc->x.w),
                  .by_y = divisors_of(desc->y.h, desc->y.w),
                  .by_stride = divisors_of(desc->window.stride.h, desc->window.stride.w)};
    for (int axis = 0; axis < desc->elementwise.rank; axis++)
        kernel->work.by_axis[axis] = ls_divisor_of(desc->elementwise.sizes[axis]);
    bool depthwise = ls_is_convolution(desc->kind) && ls_cuda_is_depthwise(desc);
    ls_chooser *choose = depthwise ? ls_cuda_depthwise : choosers[desc->kind];
    if (choose) choose(&kernel->launches, &kernel->work);
    const ls_kernel_facts *facts = &ls_kernel_table[desc->kind];
    int64_t room = workspace_limit - needs->workspace;
    int status;
    if (ls_runs_on_cudnn(desc))
        status = plan_convolution(kernel, needs, &device->planner, room, err);
    else if (kernel->launches.count || facts->small || desc->kind == LS_CLEAR)
        status = plan_products(kernel, needs, device, room, err);
    else
        status = LS_FAIL(err, "the CUDA back end has no %s", facts->name);
    if (status)
        release(kernel);
    else
        *prepared = kernel;
    return status;
}

/* Runs cuDNN's part, and leaves `arguments` as the kernels after it want them. */
static int convolve(ls_device *device, const ls_kernel *kernel, void *arguments[LS_ROLES],
                    ls_error *err) {
    const ls_kernel_desc *desc = &kernel->work.desc;
    char *workspace = arguments[LS_WORKSPACE];
    void *tensors[LS_CONV_TENSORS] = {arguments[LS_X], arguments[LS_REORDERED], arguments[LS_DY]};
    if (desc->kind == LS_CONV) {
        tensors[LS_CONV_OUTPUT] = arguments[LS_X] = arguments[LS_Y];
    } else if (desc->kind == LS_CONV_GRAD) {
        tensors[LS_CONV_INPUT] = arguments[LS_DX];
    } else if (ls_cuda_staged_bytes(desc)) {
        tensors[LS_CONV_FILTER] = arguments[LS_REORDERED] = workspace;
        arguments[LS_WORKSPACE] = workspace + ls_cuda_staged_bytes(desc);
    } else {
        tensors[LS_CONV_FILTER] = arguments[LS_DW];
    }
    return ls_conv_plan_run(kernel->plan, &device->planner, tensors,
                            workspace ? workspace + kernel->own_workspace : NULL, err);
}

static int launch(ls_device *device, const void *entry, uint32_t blocks, void *parameter,
                  ls_error *err) {
    dim3 grid = {blocks, 1, 1}, block = {LS_BLOCK_THREADS, 1, 1};
    return ls_cuda_check(
        cudaLaunchKernel(entry, grid, block, &parameter, 0, device->streams[LS_COMPUTE_STREAM]),
        "launch a kernel", err);
}

int ls_cuda_hold(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
                 ls_error *err) {
    return ls_add_job(&device->held, &kernel->work.desc, arguments, err);
}

static int launch_jobs(ls_device *device, ls_kernel *last, void *const arguments[LS_ROLES],
                       ls_error *err) {
    ls_jobs *jobs = &device->held;
    LS_TRY(ls_cuda_hold(device, last, arguments, err));
    int status =
        launch(device, (const void *)ls_cuda_jobs_entry(jobs->kind), jobs->blocks, jobs, err);
    jobs->count = jobs->blocks = 0;
    return status;
}

static int launch_work(ls_device *device, const ls_kernel *kernel, void *const arguments[LS_ROLES],
                       ls_error *err) {
    const ls_launches *launches = &kernel->launches;
    ls_work work = kernel->work;
    memcpy(work.arguments, arguments, sizeof work.arguments);
    if (work.desc.kind == LS_CLEAR)
        return ls_cuda_check(cudaMemsetAsync(arguments[LS_SUMS], 0, (size_t)work.desc.count,
                                             device->streams[LS_COMPUTE_STREAM]),
                             "clear memory", err);
    if (kernel->plan) LS_TRY(convolve(device, kernel, work.arguments, err));
    for (int i = 0; i < launches->count; i++) {
        if (launches->at[i].entry)
            LS_TRY(launch(device, (const void *)launches->at[i].entry, launches->at[i].blocks,
                          &work, err));
        else
            LS_TRY(ls_product_plan_run(kernel->products[i], device, arguments, work.turn,
                                       (char *)arguments[LS_WORKSPACE] + kernel->own_workspace,
                                       err));
        if (i + 1 == launches->repeated_end && ++work.turn < launches->turns)
            i = launches->repeated_first - 1;
    }
    return 0;
}

static int run(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err) {
    const ls_kernel_facts *facts = &ls_kernel_table[kernel->work.desc.kind];
    int status = facts->small || device->held.count ? launch_jobs(device, kernel, arguments, err)
                                                    : launch_work(device, kernel, arguments, err);
    if (status) ls_error_place(err, "%s", facts->name);
    return status;
}

__attribute__((visibility("default"))) const ls_backend lockstep_cuda_backend = {
    .name = "cuda",
    .open = ls_cuda_open,
    .close = ls_cuda_close,
    .prepare = prepare,
    .run = run,
    .release = release,
    .cost = ls_cuda_cost,
    .queues = &ls_cuda_queues,
};
