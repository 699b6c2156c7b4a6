/* general.c: the sizes of the general kernels' arguments. */
#include "kernels/kernel.h"

static const ls_view *view_of(const ls_elementwise *work, ls_role role) {
    return role == LS_Y ? &work->output : &work->inputs[role == LS_X ? 0 : role - LS_X2 + 1];
}

static bool has_views(const ls_kernel_desc *desc) {
    return desc->kind == LS_ELEMENTWISE || desc->kind == LS_COPY;
}

ls_dtype ls_general_dtype(const ls_kernel_desc *desc, ls_role role) {
    if (has_views(desc)) return (ls_dtype)view_of(&desc->elementwise, role)->dtype;
    if (desc->kind == LS_MATMUL) return desc->matmul.dtype;
    if (role == LS_TABLE) return LS_I32;
    return role == LS_STATS || role == LS_W ? LS_F32 : role == LS_Y ? desc->along.y : desc->along.x;
}

static int64_t elements_in(const ls_kernel_desc *desc, ls_role role, bool only_touched) {
    const ls_along *along = &desc->along;
    const ls_matmul *matmul = &desc->matmul;
    if (has_views(desc)) {
        const ls_elementwise *work = &desc->elementwise;
        const ls_view *view = view_of(work, role);
        int64_t touched = 1, end = view->offset + 1;
        for (int axis = 0; axis < work->rank; axis++) {
            if (view->strides[axis]) touched = ls_times(touched, work->sizes[axis]);
            end += ls_times(work->sizes[axis] - 1, view->strides[axis]);
        }
        return only_touched ? touched : end;
    }
    if (desc->kind == LS_MATMUL)
        return ls_times(ls_times(matmul->batches, role == LS_X2 ? matmul->depth : matmul->rows),
                        role == LS_X ? matmul->depth : matmul->columns);
    if (role == LS_TABLE) return along->results + 1 + 2 * desc->count;
    if (role == LS_STATS) return along->outer;
    if (role == LS_W) return along->length;
    return ls_times(ls_times(along->outer, along->inner),
                    role == LS_Y ? along->results : along->length);
}

static bool is_general_role(ls_kernel_kind kind, ls_role role) {
    if (role == LS_W || role == LS_RESIDUAL) return kind == LS_STANDARDIZE_GRAD;
    return role <= LS_DY || role == LS_STATS || role == LS_TABLE ||
           (role >= LS_X2 && role <= LS_X4);
}

int64_t ls_general_bytes(const ls_kernel_desc *desc, ls_role role, bool only_touched) {
    if (!is_general_role(desc->kind, role)) return 0;
    return ls_times(elements_in(desc, role, only_touched),
                    ls_dtype_bytes(ls_general_dtype(desc, role)));
}

bool ls_may_overlay(const ls_kernel_desc *desc, ls_overlay overlay) {
    if (!ls_has_role(desc, overlay.output) || !ls_has_role(desc, overlay.input)) return false;
    if (!has_views(desc)) return true;
    const ls_view *input = view_of(&desc->elementwise, overlay.input);
    const ls_view *output = &desc->elementwise.output;
    bool same = input->dtype == output->dtype && input->offset == output->offset;
    for (int axis = 0; axis < desc->elementwise.rank; axis++)
        same &= input->strides[axis] == output->strides[axis];
    return same;
}
