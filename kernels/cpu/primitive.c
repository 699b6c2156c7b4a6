#include "kernels/cpu/primitive.h"

#include <dnnl_debug.h>
#include <string.h>

int ls_onednn_check(dnnl_status_t status, const char *action, ls_error *err) {
    if (status == dnnl_success) return 0;
    return LS_FAIL(err, "oneDNN could not %s: %s", action, dnnl_status2str(status));
}

/* A convolution in oneDNN's terms. A product has only `x`, `our_weights` and `y`. */
typedef struct {
    dnnl_dims_t stride, gaps, padding, end_padding;
    dnnl_primitive_attr_t attributes;
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t x, y, any_weights, our_weights;
#else
    dnnl_memory_desc_t x[1], y[1], any_weights[1], our_weights[1];
#endif
} problem;

#if DNNL_VERSION_MAJOR >= 3

typedef const_dnnl_memory_desc_t layout;
#define DESCRIBE(out, ...) dnnl_memory_desc_create_with_tag(&(out), __VA_ARGS__)

static void forget_layouts(problem *conv) {
    dnnl_memory_desc_t all[] = {conv->x, conv->y, conv->any_weights, conv->our_weights};
    for (int i = 0; i < LS_COUNT(all); i++)
        if (all[i]) dnnl_memory_desc_destroy(all[i]);
}

static dnnl_status_t create(dnnl_primitive_desc_t *out, const problem *conv, ls_kernel_kind pass,
                            dnnl_engine_t engine) {
    const_dnnl_primitive_attr_t attributes = conv->attributes;
    if (pass == LS_MATMUL)
        return dnnl_matmul_primitive_desc_create(out, engine, conv->x, conv->our_weights, NULL,
                                                 conv->y, attributes);
    if (pass == LS_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            out, engine, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->any_weights,
            NULL, conv->y, conv->stride, conv->gaps, conv->padding, conv->end_padding, attributes);
    if (pass == LS_CONV_GRAD)
        return dnnl_convolution_backward_data_primitive_desc_create(
            out, engine, dnnl_convolution_direct, conv->x, conv->any_weights, conv->y, conv->stride,
            conv->gaps, conv->padding, conv->end_padding, NULL, attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        out, engine, dnnl_convolution_direct, conv->x, conv->any_weights, NULL, conv->y,
        conv->stride, conv->gaps, conv->padding, conv->end_padding, NULL, attributes);
}

#else

typedef const dnnl_memory_desc_t *layout;
#define DESCRIBE(out, ...) dnnl_memory_desc_init_by_tag(out, __VA_ARGS__)

static void forget_layouts(problem *conv) {
    (void)conv;
}

static dnnl_status_t create(dnnl_primitive_desc_t *out, const problem *conv, ls_kernel_kind pass,
                            dnnl_engine_t engine) {
    const_dnnl_primitive_attr_t attributes = conv->attributes;
    union {
        dnnl_convolution_desc_t convolution;
        dnnl_matmul_desc_t matmul;
    } op;
    dnnl_status_t status;
    if (pass == LS_MATMUL)
        status = dnnl_matmul_desc_init(&op.matmul, conv->x, conv->our_weights, NULL, conv->y);
    else if (pass == LS_CONV)
        status = dnnl_dilated_convolution_forward_desc_init(
            &op.convolution, dnnl_forward_training, dnnl_convolution_direct, conv->x,
            conv->any_weights, NULL, conv->y, conv->stride, conv->gaps, conv->padding,
            conv->end_padding);
    else if (pass == LS_CONV_GRAD)
        status = dnnl_dilated_convolution_backward_data_desc_init(
            &op.convolution, dnnl_convolution_direct, conv->x, conv->any_weights, conv->y,
            conv->stride, conv->gaps, conv->padding, conv->end_padding);
    else
        status = dnnl_dilated_convolution_backward_weights_desc_init(
            &op.convolution, dnnl_convolution_direct, conv->x, conv->any_weights, NULL, conv->y,
            conv->stride, conv->gaps, conv->padding, conv->end_padding);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, NULL);
}

#endif

static int use_our_workspace(problem *work, ls_error *err) {
    LS_TRY(ls_onednn_check(dnnl_primitive_attr_create(&work->attributes), "make attributes", err));
    return ls_onednn_check(
        dnnl_primitive_attr_set_scratchpad_mode(work->attributes, dnnl_scratchpad_mode_user),
        "use our workspace", err);
}

static int describe(problem *conv, const ls_kernel_desc *desc, ls_kernel_kind pass, ls_error *err) {
    const ls_window *window = &desc->window;
    const ls_depth depth = ls_depth_of(desc);
    const struct {
        int64_t x, y, size, stride, dilation, padding, uneven;
    } axes[] = {{depth.x, depth.y, depth.size, depth.stride, depth.dilation, depth.padding,
                 desc->conv.uneven.d},
                {desc->x.h, desc->y.h, window->size.h, window->stride.h, window->dilation.h,
                 window->padding.h, desc->conv.uneven.h},
                {desc->x.w, desc->y.w, window->size.w, window->stride.w, window->dilation.w,
                 window->padding.w, desc->conv.uneven.w}};
    bool volumes = ls_takes_volumes(desc), grouped = desc->conv.groups > 1;
    int64_t groups = desc->conv.groups;
    int rank = 4 + volumes;
    dnnl_dims_t x = {desc->x.n / depth.x, desc->x.c}, y = {desc->y.n / depth.y, desc->y.c};
    dnnl_dim_t sizes[DNNL_MAX_NDIMS + 1] = {groups, desc->y.c / groups, desc->x.c / groups};
    *conv = (problem){0};
    for (int i = 0, from = !volumes; from < LS_COUNT(axes); i++, from++) {
        x[2 + i] = axes[from].x;
        y[2 + i] = axes[from].y;
        sizes[3 + i] = axes[from].size;
        conv->stride[i] = axes[from].stride;
        conv->gaps[i] = axes[from].dilation - 1;
        conv->padding[i] = axes[from].padding;
        conv->end_padding[i] = axes[from].padding + axes[from].uneven;
    }
    static const dnnl_format_tag_t filters[2][2] = {{dnnl_ohwi, dnnl_gohwi},
                                                    {dnnl_odhwi, dnnl_godhwi}};
    dnnl_format_tag_t samples = volumes ? dnnl_ndhwc : dnnl_nhwc;
    dnnl_data_type_t type = desc->precision == LS_MIXED_BF16 ? dnnl_bf16 : dnnl_f32;
    const dnnl_dim_t *weights = sizes + !grouped;
    LS_TRY(use_our_workspace(conv, err));
    const char *action = "describe a tensor";
    LS_TRY(ls_onednn_check(DESCRIBE(conv->x, rank, x, type, samples), action, err));
    LS_TRY(ls_onednn_check(DESCRIBE(conv->y, rank, y, type, samples), action, err));
    LS_TRY(ls_onednn_check(DESCRIBE(conv->any_weights, rank + grouped, weights,
                                    pass == LS_CONV_GRAD_WEIGHTS ? dnnl_f32 : type,
                                    dnnl_format_tag_any),
                           action, err));
    return ls_onednn_check(
        DESCRIBE(conv->our_weights, rank + grouped, weights, dnnl_f32, filters[volumes][grouped]),
        action, err);
}

static void forget(problem *conv) {
    if (conv->attributes) dnnl_primitive_attr_destroy(conv->attributes);
    forget_layouts(conv);
}

static layout layout_of(const ls_primitive *primitive, int name) {
    return dnnl_primitive_desc_query_md(primitive->desc, dnnl_query_exec_arg_md, name);
}

int64_t ls_operand_bytes(const ls_primitive *primitive, int name) {
    return ls_round_up((int64_t)dnnl_memory_desc_get_size(layout_of(primitive, name)),
                       LS_ALIGNMENT);
}

static int find_implementation(ls_primitive *convolution, const problem *conv, ls_kernel_kind pass,
                               ls_error *err) {
    dnnl_status_t status = create(&convolution->desc, conv, pass, convolution->engine);
    /* It calls some legal shapes invalid: those with more padding than window, for one. */
    if (status == dnnl_unimplemented || status == dnnl_invalid_arguments) return 0;
    LS_TRY(ls_onednn_check(status, "plan a convolution", err));
    const char *name = NULL;
    LS_TRY(ls_onednn_check(
        dnnl_primitive_desc_query(convolution->desc, dnnl_query_impl_info_str, 0, &name),
        "name an implementation", err));
    if (strstr(name, "ref")) ls_release_primitive(convolution);
    return 0;
}

int ls_plan_convolution(ls_primitive *convolution, const ls_kernel_desc *desc, ls_kernel_kind pass,
                        ls_error *err) {
    problem conv;
    int status = describe(&conv, desc, pass, err);
    if (!status) status = find_implementation(convolution, &conv, pass, err);
    forget(&conv);
    return status;
}

int ls_plan_reorder(ls_primitive *reorder, const ls_primitive *convolution,
                    const ls_kernel_desc *desc, ls_kernel_kind pass, ls_error *err) {
    problem conv;
    bool back = pass == LS_CONV_GRAD_WEIGHTS;
    layout theirs = layout_of(convolution, back ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS);
    int status = describe(&conv, desc, pass, err);
    if (!status)
        status =
            ls_onednn_check(dnnl_reorder_primitive_desc_create(
                                &reorder->desc, back ? theirs : conv.our_weights, reorder->engine,
                                back ? conv.our_weights : theirs, reorder->engine, conv.attributes),
                            "convert a layout of weights", err);
    forget(&conv);
    return status;
}

static int plan_matmul(ls_primitive *product, problem *work, const ls_matmul *of, ls_error *err) {
    dnnl_dims_t x = {of->batches, of->rows, of->depth}, x2 = {of->batches, of->depth, of->columns};
    dnnl_dims_t y = {of->batches, of->rows, of->columns};
    dnnl_data_type_t type = of->dtype == LS_BF16 ? dnnl_bf16 : dnnl_f32;
    const char *action = "describe a matrix";
    LS_TRY(use_our_workspace(work, err));
    LS_TRY(ls_onednn_check(DESCRIBE(work->x, 3, x, type, of->turns_x ? dnnl_acb : dnnl_abc), action,
                           err));
    LS_TRY(ls_onednn_check(
        DESCRIBE(work->our_weights, 3, x2, type, of->turns_x2 ? dnnl_acb : dnnl_abc), action, err));
    LS_TRY(ls_onednn_check(DESCRIBE(work->y, 3, y, type, dnnl_abc), action, err));
    dnnl_status_t status = create(&product->desc, work, LS_MATMUL, product->engine);
    return status == dnnl_unimplemented ? 0 : ls_onednn_check(status, "plan a product", err);
}

int ls_plan_matmul(ls_primitive *product, const ls_matmul *matmul, ls_error *err) {
    problem work = {0};
    int status = plan_matmul(product, &work, matmul, err);
    forget(&work);
    return status;
}

int ls_generate_primitive(ls_primitive *primitive, ls_error *err) {
    if (!primitive->desc || primitive->code) return 0;
    return ls_onednn_check(dnnl_primitive_create(&primitive->code, primitive->desc),
                           "generate code", err);
}

static int bind_operand(dnnl_exec_arg_t *bound, const ls_primitive *primitive,
                        const ls_operand *operand, ls_error *err) {
    if (bound->memory)
        return ls_onednn_check(dnnl_memory_set_data_handle(bound->memory, operand->address),
                               "move a tensor", err);
    bound->arg = operand->name;
    return ls_onednn_check(dnnl_memory_create(&bound->memory, layout_of(primitive, operand->name),
                                              primitive->engine, operand->address),
                           "wrap a tensor", err);
}

int ls_run_primitive(ls_execution *run, const ls_primitive *primitive,
                     const ls_operand operands[LS_MOST_OPERANDS], ls_error *err) {
    if (!run->stream)
        LS_TRY(ls_onednn_check(
            dnnl_stream_create(&run->stream, primitive->engine, dnnl_stream_default_flags),
            "make a stream", err));
    int count = 0;
    for (const ls_operand *each = operands; each < operands + LS_MOST_OPERANDS; each++)
        if (each->name && ls_operand_bytes(primitive, each->name))
            LS_TRY(bind_operand(&run->bound[count++], primitive, each, err));
    LS_TRY(ls_onednn_check(dnnl_primitive_execute(primitive->code, run->stream, count, run->bound),
                           "run a kernel", err));
    return ls_onednn_check(dnnl_stream_wait(run->stream), "finish a kernel", err);
}

void ls_end_execution(ls_execution *run) {
    for (int i = 0; i < LS_MOST_OPERANDS; i++)
        if (run->bound[i].memory) dnnl_memory_destroy(run->bound[i].memory);
    if (run->stream) dnnl_stream_destroy(run->stream);
}

void ls_release_primitive(ls_primitive *primitive) {
    if (primitive->code) dnnl_primitive_destroy(primitive->code);
    if (primitive->desc) dnnl_primitive_desc_destroy(primitive->desc);
    *primitive = (ls_primitive){.engine = primitive->engine};
}
