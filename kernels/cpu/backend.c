/* backend.c: which code runs each kernel on the CPU.
 *
 * A convolution takes the first method that suits it, is not banned and fits the workspace limit on
 * one thread. It then has as many threads as the limit has room for. A reordering kernel makes the
 * same choice as the convolution that reads it, so no choice may look at roles.
 */
#include <stdlib.h>

#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/parallel.h"
#include "kernels/reference/reference.h"

struct ls_kernel {
    ls_kernel_desc desc;
    int64_t workspace_limit;
    int team, threads; /* that start, and that work */
    /* Run in this order. With neither, the reference loop is. */
    ls_onednn_kernel *onednn;
    ls_routine own;
    const ls_conv_method *method; /* that `own` is a part of, or NULL */
    ls_matmul_kernel *matmul;     /* in place of both */
};

static ls_call call_for(const ls_kernel *kernel, void *const arguments[LS_ROLES]) {
    return (ls_call){&kernel->desc, arguments, kernel->threads, kernel->workspace_limit};
}

/* The kind whose method decides this one's. */
static ls_kernel_kind pass_of(ls_kernel_kind kind) {
    return kind == LS_REORDER_FOR_CONV        ? LS_CONV
           : kind == LS_REORDER_FOR_CONV_GRAD ? LS_CONV_GRAD
                                              : kind;
}

static int64_t workspace_of(const ls_kernel *kernel) {
    if (kernel->matmul) return ls_matmul_workspace(kernel->matmul, kernel->threads);
    ls_call call = call_for(kernel, NULL);
    if (kernel->method) return kernel->method->workspace(&call, pass_of(kernel->desc.kind));
    return ls_max(kernel->own.workspace ? kernel->own.workspace(&call) : 0,
                  kernel->onednn ? ls_onednn_workspace(kernel->onednn, kernel->threads) : 0);
}

static bool fits(const ls_kernel *kernel) {
    return workspace_of(kernel) <= kernel->workspace_limit;
}

static bool try_method(ls_kernel *kernel, ls_kernel_needs *needs, const ls_conv_method *method) {
    if (!method || (ls_takes_volumes(&kernel->desc) && !method->takes_volumes) ||
        !method->suits(&kernel->desc))
        return false;
    ls_kernel_kind kind = kernel->desc.kind, pass = pass_of(kind);
    kernel->method = method;
    kernel->own = (ls_routine){.run = kind != pass           ? method->reorder
                                      : pass == LS_CONV      ? method->forward
                                      : pass == LS_CONV_GRAD ? method->grad
                                                             : method->grad_weights};
    if (!fits(kernel)) return false;
    ls_call call = call_for(kernel, NULL);
    if (kind != pass && method->reorder) needs->reordered = method->reordered_bytes(&call);
    return true;
}

/* Leaves `kernel->onednn` NULL if oneDNN will not do. */
static int try_onednn(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                      ls_error *err) {
    ls_call call = call_for(kernel, NULL);
    ls_kernel_kind kind = kernel->desc.kind;
    ls_onednn_kernel *made;
    LS_TRY(ls_onednn_prepare(&made, device->engine, &call, pass_of(kind), err));
    if (!made) return 0;
    kernel->onednn = made;
    kernel->method = NULL;
    kernel->own = kind == LS_CONV                ? *device->loops->finish_conv
                  : kind == LS_CONV_GRAD_WEIGHTS ? *device->loops->bias_grad
                                                 : (ls_routine){0};
    if (!fits(kernel)) {
        ls_onednn_release(made);
        kernel->onednn = NULL;
    } else if (kind != pass_of(kind)) {
        needs->reordered = ls_onednn_reordered_bytes(made);
    }
    return 0;
}

static int choose_convolution(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                              ls_error *err) {
    const ls_loops *loops = device->loops;
    const struct {
        const char *name;
        const ls_conv_method *method;
        bool is_onednn;
    } ranking[] = {{"tiled", loops->tiled, false},
                   {"depthwise", loops->depthwise, false},
                   {"winograd", loops->winograd, false},
                   {"direct", loops->prefers_direct(&kernel->desc) ? loops->direct : NULL, false},
                   {"onednn", NULL, true},
                   {"direct", loops->direct, false}};
    ls_kernel_kind pass = pass_of(kernel->desc.kind);
    for (int i = 0; i < LS_COUNT(ranking); i++) {
        ls_engine engine = ls_engine_of(pass, ranking[i].name);
        if (ls_is_banned(engine, device->banned_engines)) continue;
        if (ranking[i].is_onednn) LS_TRY(try_onednn(kernel, needs, device, err));
        if (!kernel->onednn && !try_method(kernel, needs, ranking[i].method)) continue;
        if (pass == kernel->desc.kind) needs->engine = engine;
        return 0;
    }
    if (!fits(kernel)) return 0; /* and it tells what the last method needs */
    kernel->own = (ls_routine){0};
    kernel->method = NULL;
    return 0;
}

static int choose(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                  ls_error *err) {
    ls_kernel_kind kind = kernel->desc.kind, pass = pass_of(kind);
    const ls_routine *routine = device->loops->routines[kind];
    if (ls_is_convolution(kind)) needs->engine = ls_engine_of(kind, "reference");
    /* They would save it no time, so its facts do not ask for them. */
    if (kernel->desc.gradient.adds_to_dx || kernel->desc.gradient.narrow_dw) return 0;
    ls_call call = call_for(kernel, NULL);
    if (ls_is_convolution(pass))
        LS_TRY(choose_convolution(kernel, needs, device, err));
    else if (kind == LS_MATMUL && !device->loops->prefers_own_matmul(&call))
        LS_TRY(ls_matmul_prepare(&kernel->matmul, device->engine, &kernel->desc.matmul, err));
    else if (routine)
        kernel->own = *routine;
    else
        return LS_FAIL(err, "the CPU back end has no %s", ls_kernel_table[kind].name);
    if (kind == LS_REORDER_FOR_LSTM || kind == LS_REORDER_FOR_LSTM_GRAD)
        needs->reordered = device->loops->reordered_lstm_bytes(&kernel->desc);

    bool reorders = kind != pass, fits_one_thread = fits(kernel);
    if (fits_one_thread) kernel->threads = kernel->team;
    while (!reorders && kernel->threads > 1 && !fits(kernel))
        kernel->threads--;
    needs->workspace = reorders && fits_one_thread ? 0 : workspace_of(kernel);
    if (fits_one_thread) return 0;
    return LS_ERROR(err, LOCKSTEP_NO_FIT, "%s needs a workspace of at least %lld bytes",
                    ls_kernel_table[kind].name, (long long)needs->workspace);
}

static void release(ls_kernel *kernel) {
    if (!kernel) return;
    ls_onednn_release(kernel->onednn);
    ls_matmul_release(kernel->matmul);
    free(kernel);
}

static int prepare(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    *needs = (ls_kernel_needs){0};
    if (!(*kernel = malloc(sizeof **kernel))) return LS_FAIL(err, "no memory left for a kernel");
    **kernel = (ls_kernel){
        .desc = *desc, .workspace_limit = workspace_limit, .team = device->threads, .threads = 1};
    int callers_team = ls_set_team(device->threads);
    int rc = choose(*kernel, needs, device, err);
    ls_set_team(callers_team);
    if (rc) {
        release(*kernel);
        *kernel = NULL;
    }
    return rc;
}

static int run(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err) {
    (void)device;
    ls_call call = call_for(kernel, arguments);
    int callers_team = ls_set_team(kernel->team);
    int status = kernel->matmul   ? ls_matmul_run(kernel->matmul, &call, err)
                 : kernel->onednn ? ls_onednn_run(kernel->onednn, &call, err)
                                  : 0;
    if (!status && kernel->own.run) kernel->own.run(&call);
    if (!kernel->matmul && !kernel->onednn && !kernel->own.run)
        ls_reference_loops[kernel->desc.kind](&kernel->desc, arguments);
    ls_set_team(callers_team);
    return status;
}

static void set_threads(ls_device *device, int threads) {
    device->threads = threads;
}

const ls_backend ls_cpu_backend = {
    .name = "cpu",
    .open = ls_cpu_open,
    .close = ls_cpu_close,
    .set_threads = set_threads,
    .prepare = prepare,
    .run = run,
    .release = release,
    .cost = ls_host_cost,
    .measure_peaks = ls_cpu_measure_peaks,
};
