/* arguments.c: reads a node's attributes, and those of its inputs that must be known. */
#include "import/importer.h"

/* Beyond any size, and small enough to add to. */
static int64_t as_whole(double number) {
    return (int64_t)fmax(fmin(number, (double)LS_TOO_LARGE), -(double)LS_TOO_LARGE);
}

const ls_file_attribute *ls_attribute_called(ls_importer *self, const char *name) {
    ls_file_attribute *attribute = ls_find_attribute(self->node, name);
    if (attribute) attribute->was_read = true;
    return attribute;
}

double ls_real_attribute(ls_importer *self, const char *name, double fallback) {
    const ls_file_attribute *attribute = ls_attribute_called(self, name);
    if (!attribute) return fallback;
    if (attribute->count > 1 || attribute->text || (attribute->count && isnan(*attribute->numbers)))
        ls_decline(self, "needs a number as its %s", name);
    /* Some writers leave a 0 out. */
    return ls_failed(self) ? fallback : attribute->count ? *attribute->numbers : 0;
}

int64_t ls_whole_attribute(ls_importer *self, const char *name, int64_t fallback) {
    return as_whole(ls_real_attribute(self, name, (double)fallback));
}

int ls_choice_attribute(ls_importer *self, const char *name, const char *const *words) {
    const ls_file_attribute *attribute = ls_attribute_called(self, name);
    char all[256] = "";
    for (int i = 0; attribute && words[i]; i++) {
        if (attribute->text && !strcmp(attribute->text, words[i])) return i;
        ls_append(all, sizeof all, "%s%s", i ? ", " : "", words[i]);
    }
    if (attribute)
        ls_decline(self, "has the %s '%.64s'; those that can be trained are %s", name,
                   attribute->text ? attribute->text : "", all);
    return 0;
}

ls_term ls_list_attribute(ls_importer *self, const char *name) {
    const ls_file_attribute *list = ls_attribute_called(self, name);
    if (!list) return (ls_term){0};
    if (!list->count) return ls_filled(self, LS_WHOLES, LS_DIMS(0), 0);
    return ls_settled((ls_term){LS_KNOWN, LS_WHOLES, LS_DIMS(list->count),
                                .lanes = {list->numbers, list->numbers}});
}

ls_term ls_known(ls_importer *self, ls_term x, const char *what) {
    if (ls_failed(self)) return (ls_term){0};
    if (x.kind == LS_ABSENT || x.kind == LS_KNOWN) return x;
    if (x.kind != LS_STORED)
        return ls_decline(self,
                          "takes %s from the samples or the weights, and can be trained only if "
                          "that follows from shapes and constants",
                          what);
    ls_term made;
    double *lanes[LS_LANES];
    if (ls_new_known(&made, lanes, self, x.type, x.dims, false))
        self->graph->status = ls_read_tensor_numbers(lanes[0], self->document, x.tensor);
    return ls_failed(self) ? (ls_term){0} : ls_settled(made);
}

double ls_number_of(ls_importer *self, ls_term x, const char *what, double fallback) {
    x = ls_known(self, x, what);
    if (x.kind && ls_follows_batch(&x)) ls_decline_mixing(self);
    if (x.kind && ls_count_of(x) != 1) ls_decline(self, "needs one number as %s", what);
    return x.kind && !ls_failed(self) ? x.lanes[0][0] : fallback;
}

ls_list ls_list_of(ls_importer *self, ls_term x, const char *what) {
    x = ls_known(self, x, what);
    ls_list list = {0};
    if (x.kind && (ls_follows_batch(&x) || ls_is_batched(x.dims))) ls_decline_mixing(self);
    if (!x.kind || !LS_SCRATCH(list.at, ls_count_of(x), self)) return list;
    for (int64_t count = ls_count_of(x); list.count < count; list.count++)
        list.at[list.count] = as_whole(ls_number_at(&x, 0, list.count));
    return list;
}

ls_dims ls_sizes_of(ls_importer *self, ls_term x, int *inferred) {
    ls_dims sizes = {0};
    x = ls_known(self, x, "a shape");
    if (inferred) *inferred = -1;
    for (int64_t i = 0; x.kind && i < ls_count_of(x) && !ls_failed(self); i++) {
        double first = ls_number_at(&x, 0, i), second = ls_number_at(&x, 1, i);
        int64_t size = as_whole(first), share = as_whole(first / ls_lane_batches[0]);
        if (first != second) {
            if (share < 1 || (double)share * ls_lane_batches[0] != first ||
                (double)share * ls_lane_batches[1] != second)
                ls_decline_mixing(self);
            size = -share;
        } else if (size == -1 && inferred && *inferred < 0) {
            *inferred = (int)i;
            size = 1;
        } else if (size < 0) {
            ls_decline(self, "has a size of %" PRId64 " in its shape", size);
        }
        sizes = ls_with_size(self, sizes, size);
    }
    return ls_failed(self) ? (ls_dims){0} : sizes;
}

int ls_axis_of(ls_importer *self, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    ls_decline(self, "works on axis %" PRId64 " of a tensor that has %d", axis, rank);
    return 0;
}

ls_dims ls_axes_of(ls_importer *self, ls_term x, int rank) {
    ls_list list = ls_list_of(self, x, "its axes");
    ls_dims axes = {0};
    for (int64_t i = 0; i < list.count && !ls_failed(self); i++) {
        int axis = ls_axis_of(self, list.at[i], rank);
        if (ls_lists(axes, axis)) ls_decline(self, "names axis %d twice", axis);
        axes = ls_with_size(self, axes, axis);
    }
    return ls_failed(self) ? (ls_dims){0} : axes;
}
