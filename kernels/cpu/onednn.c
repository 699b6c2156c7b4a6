/* onednn.c: kernel descriptors as oneDNN primitives.
 *
 * Preparing makes only primitive descriptors, which are cheap, because the plan search prepares
 * many kernels that never run. Code is generated at the first run.
 */
#include "kernels/cpu/onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 4 };

/* Where an operand of a primitive lies. */
typedef struct {
    int name; /* DNNL_ARG_... */
    ls_role role;
    int64_t offset;
} operand;

typedef struct {
    dnnl_primitive_desc_t desc;
    dnnl_primitive_t primitive;
    int count;
    operand operands[MAX_OPERANDS];
    dnnl_exec_arg_t bound[MAX_OPERANDS];
} stage;

struct ls_onednn_kernel {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    stage convolution, reorder; /* run in this order; either may be absent */
};

static int check(dnnl_status_t status, const char *action, ls_error *err) {
    if (status == dnnl_success) return 0;
    return LS_FAIL(err, "oneDNN could not %s: %s", action, dnnl_status2str(status));
}

/* A convolution in oneDNN's terms. */
typedef struct {
    dnnl_dims_t stride, gaps, padding;
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t x, y, any_weights, our_weights;
#else
    dnnl_memory_desc_t x[1], y[1], any_weights[1], our_weights[1];
#endif
} problem;

#if DNNL_VERSION_MAJOR >= 3

typedef const_dnnl_memory_desc_t layout;
#define DESCRIBE(out, ...) dnnl_memory_desc_create_with_tag(&(out), __VA_ARGS__)

static void forget(problem *conv) {
    dnnl_memory_desc_t all[] = {conv->x, conv->y, conv->any_weights, conv->our_weights};
    for (int i = 0; i < LS_COUNT(all); i++)
        if (all[i]) dnnl_memory_desc_destroy(all[i]);
}

static dnnl_status_t create(dnnl_primitive_desc_t *out, const problem *conv, ls_kernel_kind pass,
                            const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine) {
    if (pass == LS_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            out, engine, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->any_weights,
            NULL, conv->y, conv->stride, conv->gaps, conv->padding, conv->padding, attributes);
    if (pass == LS_CONV_GRAD)
        return dnnl_convolution_backward_data_primitive_desc_create(
            out, engine, dnnl_convolution_direct, conv->x, conv->any_weights, conv->y, conv->stride,
            conv->gaps, conv->padding, conv->padding, NULL, attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        out, engine, dnnl_convolution_direct, conv->x, conv->any_weights, NULL, conv->y,
        conv->stride, conv->gaps, conv->padding, conv->padding, NULL, attributes);
}

#else

typedef const dnnl_memory_desc_t *layout;
#define DESCRIBE(out, ...) dnnl_memory_desc_init_by_tag(out, __VA_ARGS__)

static void forget(problem *conv) {
    (void)conv;
}

static dnnl_status_t create(dnnl_primitive_desc_t *out, const problem *conv, ls_kernel_kind pass,
                            const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine) {
    dnnl_convolution_desc_t op;
    dnnl_status_t status;
    if (pass == LS_CONV)
        status = dnnl_dilated_convolution_forward_desc_init(
            &op, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->any_weights, NULL,
            conv->y, conv->stride, conv->gaps, conv->padding, conv->padding);
    else if (pass == LS_CONV_GRAD)
        status = dnnl_dilated_convolution_backward_data_desc_init(
            &op, dnnl_convolution_direct, conv->x, conv->any_weights, conv->y, conv->stride,
            conv->gaps, conv->padding, conv->padding);
    else
        status = dnnl_dilated_convolution_backward_weights_desc_init(
            &op, dnnl_convolution_direct, conv->x, conv->any_weights, NULL, conv->y, conv->stride,
            conv->gaps, conv->padding, conv->padding);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, NULL);
}

#endif

static int describe(problem *conv, const ls_kernel_desc *desc, ls_kernel_kind pass, ls_error *err) {
    const ls_window *window = &desc->window;
    *conv = (problem){.stride = {window->stride.h, window->stride.w},
                      .gaps = {window->dilation.h - 1, window->dilation.w - 1},
                      .padding = {window->padding.h, window->padding.w}};
    dnnl_data_type_t type = desc->precision == LS_MIXED_BF16 ? dnnl_bf16 : dnnl_f32;
    dnnl_dims_t x = {desc->x.n, desc->x.c, desc->x.h, desc->x.w};
    dnnl_dims_t y = {desc->y.n, desc->y.c, desc->y.h, desc->y.w};
    int64_t groups = desc->conv.groups;
    dnnl_dim_t sizes[DNNL_MAX_NDIMS + 1] = {groups, desc->y.c / groups, desc->x.c / groups,
                                            window->size.h, window->size.w};
    const dnnl_dim_t *weights = groups > 1 ? sizes : sizes + 1;
    int rank = groups > 1 ? 5 : 4;
    const char *action = "describe a tensor";
    LS_TRY(check(DESCRIBE(conv->x, 4, x, type, dnnl_nhwc), action, err));
    LS_TRY(check(DESCRIBE(conv->y, 4, y, type, dnnl_nhwc), action, err));
    LS_TRY(check(DESCRIBE(conv->any_weights, rank, weights,
                          pass == LS_CONV_GRAD_WEIGHTS ? dnnl_f32 : type, dnnl_format_tag_any),
                 action, err));
    return check(
        DESCRIBE(conv->our_weights, rank, weights, dnnl_f32, groups > 1 ? dnnl_gohwi : dnnl_ohwi),
        action, err);
}

static layout layout_of(const stage *step, int name) {
    return dnnl_primitive_desc_query_md(step->desc, dnnl_query_exec_arg_md, name);
}

static int64_t bytes_of(const stage *step, int name) {
    return ls_round_up((int64_t)dnnl_memory_desc_get_size(layout_of(step, name)), LS_ALIGNMENT);
}

static void add_operand(stage *step, int name, ls_role role, int64_t offset) {
    if (bytes_of(step, name)) step->operands[step->count++] = (operand){name, role, offset};
}

static void release_stage(stage *step) {
    for (int i = 0; i < step->count; i++)
        if (step->bound[i].memory) dnnl_memory_destroy(step->bound[i].memory);
    if (step->primitive) dnnl_primitive_destroy(step->primitive);
    if (step->desc) dnnl_primitive_desc_destroy(step->desc);
    *step = (stage){0};
}

static int prepare_reorder(ls_onednn_kernel *kernel, layout from, layout to,
                           const_dnnl_primitive_attr_t attributes, ls_error *err) {
    return check(dnnl_reorder_primitive_desc_create(&kernel->reorder.desc, from, kernel->engine, to,
                                                    kernel->engine, attributes),
                 "convert a layout of weights", err);
}

/* Gives each operand its place. A gradient of weights goes through the workspace, in the layout
 * that oneDNN likes. */
static int arrange(ls_onednn_kernel *kernel, ls_kernel_needs *needs, const problem *conv,
                   ls_kernel_kind kind, const_dnnl_primitive_attr_t attributes, ls_error *err) {
    stage *convolution = &kernel->convolution, *reorder = &kernel->reorder;
    int64_t scratch = bytes_of(convolution, DNNL_ARG_SCRATCHPAD);
    *needs = (ls_kernel_needs){.workspace = scratch};
    if (kind == LS_CONV || kind == LS_CONV_GRAD) {
        bool forward = kind == LS_CONV;
        add_operand(convolution, forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST, forward ? LS_X : LS_DY,
                    0);
        add_operand(convolution, forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, forward ? LS_Y : LS_DX,
                    0);
        add_operand(convolution, DNNL_ARG_WEIGHTS, LS_PACKED, 0);
        add_operand(convolution, DNNL_ARG_SCRATCHPAD, LS_WORKSPACE, 0);
        return 0;
    }
    if (kind == LS_CONV_GRAD_WEIGHTS) {
        int64_t gradient = bytes_of(convolution, DNNL_ARG_DIFF_WEIGHTS);
        LS_TRY(prepare_reorder(kernel, layout_of(convolution, DNNL_ARG_DIFF_WEIGHTS),
                               conv->our_weights, attributes, err));
        add_operand(convolution, DNNL_ARG_SRC, LS_X, 0);
        add_operand(convolution, DNNL_ARG_DIFF_DST, LS_DY, 0);
        add_operand(convolution, DNNL_ARG_DIFF_WEIGHTS, LS_WORKSPACE, 0);
        add_operand(convolution, DNNL_ARG_SCRATCHPAD, LS_WORKSPACE, gradient);
        add_operand(reorder, DNNL_ARG_FROM, LS_WORKSPACE, 0);
        add_operand(reorder, DNNL_ARG_TO, LS_DW, 0);
        add_operand(reorder, DNNL_ARG_SCRATCHPAD, LS_WORKSPACE, gradient);
        needs->workspace = gradient + ls_max(scratch, bytes_of(reorder, DNNL_ARG_SCRATCHPAD));
        return 0;
    }
    /* A packing's scratch follows what it packs, so that it cannot sway the choice of method. */
    int64_t packed = bytes_of(convolution, DNNL_ARG_WEIGHTS);
    LS_TRY(prepare_reorder(kernel, conv->our_weights, layout_of(convolution, DNNL_ARG_WEIGHTS),
                           attributes, err));
    add_operand(reorder, DNNL_ARG_FROM, LS_W, 0);
    add_operand(reorder, DNNL_ARG_TO, LS_PACKED, 0);
    add_operand(reorder, DNNL_ARG_SCRATCHPAD, LS_PACKED, packed);
    needs->packed = packed + bytes_of(reorder, DNNL_ARG_SCRATCHPAD);
    release_stage(convolution);
    return 0;
}

/* Sets `found` if there is an implementation worth running. */
static int find(bool *found, ls_onednn_kernel *kernel, const problem *conv, ls_kernel_kind pass,
                const_dnnl_primitive_attr_t attributes, ls_error *err) {
    dnnl_status_t status =
        create(&kernel->convolution.desc, conv, pass, attributes, kernel->engine);
    /* It calls some legal shapes invalid: those with more padding than window, for one. */
    if (status == dnnl_unimplemented || status == dnnl_invalid_arguments) return 0;
    LS_TRY(check(status, "plan a convolution", err));
    const char *name = NULL;
    LS_TRY(check(
        dnnl_primitive_desc_query(kernel->convolution.desc, dnnl_query_impl_info_str, 0, &name),
        "name an implementation", err));
    *found = !strstr(name, "ref");
    return 0;
}

/* In bf16, oneDNN 2.6 gets the weights' gradient wrong for some dilated or grouped layers, and
 * leaves it unwritten for a tap that only ever meets padding. */
static bool is_unsound(const ls_kernel_desc *desc, ls_kernel_kind pass) {
    const ls_window *window = &desc->window;
    bool idle_taps = window->size.h > desc->x.h || window->size.w > desc->x.w ||
                     (desc->y.h - 1) * window->stride.h < window->padding.h ||
                     (desc->y.w - 1) * window->stride.w < window->padding.w;
    return desc->precision == LS_MIXED_BF16 && pass == LS_CONV_GRAD_WEIGHTS &&
           (desc->conv.groups > 1 || window->dilation.h * window->dilation.w > 1 || idle_taps);
}

int ls_onednn_prepare(ls_onednn_kernel **kernel, ls_kernel_needs *needs, ls_onednn_engine *engine,
                      const ls_call *call, ls_kernel_kind pass, ls_error *err) {
    *kernel = NULL;
    if (call->desc->conv.channels != call->desc->x.c || is_unsound(call->desc, pass)) return 0;
    ls_onednn_kernel *made = calloc(1, sizeof *made);
    if (!made) return LS_FAIL(err, "no memory left for a kernel");
    made->engine = engine;

    int callers_threads = omp_get_max_threads();
    omp_set_num_threads(call->threads);
    problem conv;
    dnnl_primitive_attr_t attributes = NULL;
    bool found = false;
    int rc = describe(&conv, call->desc, pass, err);
    if (!rc) rc = check(dnnl_primitive_attr_create(&attributes), "make attributes", err);
    if (!rc)
        rc = check(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user),
                   "use our workspace", err);
    if (!rc) rc = find(&found, made, &conv, pass, attributes, err);
    if (!rc && found) rc = arrange(made, needs, &conv, call->desc->kind, attributes, err);
    if (attributes) dnnl_primitive_attr_destroy(attributes);
    forget(&conv);
    omp_set_num_threads(callers_threads);

    if (!rc && found)
        *kernel = made;
    else
        ls_onednn_release(made);
    return rc;
}

static int run_stage(ls_onednn_kernel *kernel, stage *step, void *const arguments[LS_ROLES],
                     ls_error *err) {
    if (!step->desc) return 0;
    if (!kernel->stream)
        LS_TRY(check(dnnl_stream_create(&kernel->stream, kernel->engine, dnnl_stream_default_flags),
                     "make a stream", err));
    if (!step->primitive)
        LS_TRY(check(dnnl_primitive_create(&step->primitive, step->desc), "generate code", err));
    for (int i = 0; i < step->count; i++) {
        const operand *place = &step->operands[i];
        dnnl_exec_arg_t *bound = &step->bound[i];
        bound->arg = place->name;
        if (!bound->memory)
            LS_TRY(check(dnnl_memory_create(&bound->memory, layout_of(step, place->name),
                                            kernel->engine, DNNL_MEMORY_NONE),
                         "wrap a tensor", err));
        char *address = (char *)arguments[place->role] + place->offset;
        LS_TRY(check(dnnl_memory_set_data_handle(bound->memory, address), "bind a tensor", err));
    }
    LS_TRY(check(dnnl_primitive_execute(step->primitive, kernel->stream, step->count, step->bound),
                 "run a kernel", err));
    return check(dnnl_stream_wait(kernel->stream), "finish a kernel", err);
}

int ls_onednn_run(ls_onednn_kernel *kernel, const ls_call *call, ls_error *err) {
    int callers_threads = omp_get_max_threads();
    omp_set_num_threads(call->threads);
    int rc = run_stage(kernel, &kernel->convolution, call->arguments, err);
    if (!rc) rc = run_stage(kernel, &kernel->reorder, call->arguments, err);
    omp_set_num_threads(callers_threads);
    return rc;
}

void ls_onednn_release(ls_onednn_kernel *kernel) {
    if (!kernel) return;
    release_stage(&kernel->convolution);
    release_stage(&kernel->reorder);
    if (kernel->stream) dnnl_stream_destroy(kernel->stream);
    free(kernel);
}

int ls_onednn_open(ls_onednn_engine **engine, ls_error *err) {
    return check(dnnl_engine_create(engine, dnnl_cpu, 0), "start", err);
}

void ls_onednn_close(ls_onednn_engine *engine) {
    if (engine) dnnl_engine_destroy(engine);
}

/* Each of oneDNN's values has the bits of those that it includes. */
static bool has(dnnl_cpu_isa_t wanted) {
    return (dnnl_get_effective_cpu_isa() & wanted) == wanted;
}

ls_isa ls_onednn_isa(void) {
    /* oneDNN asks Linux for the use of AMX before it reports it. */
    if (has(dnnl_cpu_isa_avx512_core_amx)) return LS_ISA_AMX;
    if (has(dnnl_cpu_isa_avx512_core_bf16)) return LS_ISA_AVX512_BF16;
    if (has(dnnl_cpu_isa_avx512_core)) return LS_ISA_AVX512;
    return has(dnnl_cpu_isa_avx2) ? LS_ISA_AVX2 : LS_ISA_OTHER;
}

void ls_onednn_version(char *text, size_t size) {
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
}
