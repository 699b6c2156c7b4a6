/* backend.c: which code runs each kernel on the CPU.
 *
 * A convolution takes the first method that suits it, is not banned and fits the workspace limit.
 * A packing kernel makes the same choice as the convolution that reads it, so no choice may look
 * at roles.
 */
#include <stdlib.h>

#include "kernels/cpu/device.h"
#include "kernels/reference/reference.h"

struct ls_kernel {
    ls_kernel_desc desc;
    int64_t workspace_limit;
    /* Run in this order. With neither, the reference loop is. */
    ls_onednn_kernel *onednn;
    void (*own)(const ls_call *call);
};

static ls_call call_for(const ls_device *device, const ls_kernel *kernel,
                        void *const arguments[LS_ROLES]) {
    return (ls_call){&kernel->desc, arguments, device->threads, kernel->workspace_limit};
}

static int64_t workspace_of(const ls_routine *routine, const ls_call *call) {
    return routine->workspace ? routine->workspace(call) : 0;
}

/* The kind whose method decides this one's. */
static ls_kernel_kind pass_of(ls_kernel_kind kind) {
    return kind == LS_PACK_FOR_CONV ? LS_CONV : kind == LS_PACK_FOR_CONV_GRAD ? LS_CONV_GRAD : kind;
}

static bool try_method(ls_kernel *kernel, ls_kernel_needs *needs, const ls_conv_method *method,
                       const ls_call *call) {
    if (!method || !method->suits(&kernel->desc)) return false;
    ls_kernel_kind kind = kernel->desc.kind, pass = pass_of(kind);
    const ls_routine *routine = pass == LS_CONV        ? &method->forward
                                : pass == LS_CONV_GRAD ? &method->grad
                                                       : &method->grad_weights;
    *needs = (ls_kernel_needs){.workspace = workspace_of(routine, call)};
    if (needs->workspace > call->workspace_limit) return false;
    kernel->own = routine->run;
    if (kind == pass) return true;
    kernel->own = pass == LS_CONV ? method->pack : method->pack_for_grad;
    *needs = (ls_kernel_needs){.packed = kernel->own ? ls_argument_bytes(call->desc, LS_W) : 0};
    if (method->packed_bytes) needs->packed = method->packed_bytes(call);
    return true;
}

/* Leaves `kernel->onednn` NULL if oneDNN will not do. */
static int try_onednn(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                      const ls_call *call, ls_error *err) {
    const ls_kernel_desc *desc = &kernel->desc;
    ls_kernel_kind pass = pass_of(desc->kind);
    LS_TRY(ls_onednn_prepare(&kernel->onednn, needs, device->engine, call, pass, err));
    if (!kernel->onednn) return 0;
    if (ls_has_role(desc, LS_DB))
        needs->workspace = ls_max(needs->workspace, workspace_of(device->loops->bias_grad, call));
    if (needs->workspace > call->workspace_limit) {
        ls_onednn_release(kernel->onednn);
        kernel->onednn = NULL;
    } else if (desc->kind != pass) {
        needs->workspace = 0;
    } else if (ls_has_role(desc, LS_DB)) {
        kernel->own = device->loops->bias_grad->run;
    } else if (pass == LS_CONV) {
        kernel->own = device->loops->finish_conv->run;
    }
    return 0;
}

static int choose_convolution(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                              const ls_call *call, ls_error *err) {
    const ls_loops *loops = device->loops;
    const struct {
        const char *name;
        const ls_conv_method *method;
        bool is_onednn;
    } ranking[] = {{"depthwise", loops->depthwise, false},
                   {"winograd", loops->winograd, false},
                   {"tiled", loops->tiled, false},
                   {"direct", loops->prefers_direct(&kernel->desc) ? loops->direct : NULL, false},
                   {"onednn", NULL, true},
                   {"direct", loops->direct, false}};
    ls_kernel_kind pass = pass_of(kernel->desc.kind);
    for (int i = 0; i < LS_COUNT(ranking); i++) {
        ls_engine engine = ls_engine_of(pass, ranking[i].name);
        if (ls_is_banned(engine, device->banned_engines)) continue;
        if (ranking[i].is_onednn) LS_TRY(try_onednn(kernel, needs, device, call, err));
        if (!kernel->onednn && !try_method(kernel, needs, ranking[i].method, call)) continue;
        if (pass == kernel->desc.kind) needs->engine = engine;
        break;
    }
    return 0;
}

static int choose(ls_kernel *kernel, ls_kernel_needs *needs, const ls_device *device,
                  ls_error *err) {
    ls_call call = call_for(device, kernel, NULL);
    ls_kernel_kind kind = kernel->desc.kind, pass = pass_of(kind);
    const ls_routine *routine = device->loops->routines[kind];
    if (ls_is_convolution(kind)) needs->engine = ls_engine_of(kind, "reference");
    /* They would save it no time, so its facts do not ask for them. */
    if (kernel->desc.gradient.adds_to_dx || kernel->desc.gradient.narrow_dw) return 0;
    if (ls_is_convolution(pass)) {
        LS_TRY(choose_convolution(kernel, needs, device, &call, err));
    } else if (routine) {
        kernel->own = routine->run;
        needs->workspace = workspace_of(routine, &call);
        if (kind == LS_PACK_FOR_LSTM || kind == LS_PACK_FOR_LSTM_GRAD)
            needs->packed = device->loops->packed_lstm_bytes(&kernel->desc);
    }
    if (needs->workspace <= kernel->workspace_limit) return 0;
    return LS_ERROR(err, LOCKSTEP_NO_FIT, "%s needs a workspace of at least %lld bytes",
                    ls_kernel_table[kind].name, (long long)needs->workspace);
}

static void release(ls_kernel *kernel) {
    if (kernel) ls_onednn_release(kernel->onednn);
    free(kernel);
}

static int prepare(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    *needs = (ls_kernel_needs){0};
    if (!(*kernel = malloc(sizeof **kernel))) return LS_FAIL(err, "no memory left for a kernel");
    **kernel = (ls_kernel){.desc = *desc, .workspace_limit = workspace_limit};
    int rc = choose(*kernel, needs, device, err);
    if (rc) {
        release(*kernel);
        *kernel = NULL;
    }
    return rc;
}

static int run(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err) {
    ls_call call = call_for(device, kernel, arguments);
    if (kernel->onednn) LS_TRY(ls_onednn_run(kernel->onednn, &call, err));
    if (kernel->own) kernel->own(&call);
    if (!kernel->onednn && !kernel->own)
        ls_reference_loops[kernel->desc.kind](&kernel->desc, arguments);
    return 0;
}

const ls_backend ls_cpu_backend = {
    .name = "cpu",
    .open = ls_cpu_open,
    .close = ls_cpu_close,
    .prepare = prepare,
    .run = run,
    .release = release,
    .cost = ls_host_cost,
};
