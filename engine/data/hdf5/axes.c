#include "data/hdf5/axes.h"

#include <stdio.h>
#include <string.h>

#include "data/hdf5/h5.h"

static bool is_listed(const ls_array_facts *facts, int axis) {
    return !axis || facts->dims[axis] > 1;
}

static bool append_name(ls_axis_names *names, hid_t file, hvl_t scales) {
    char path[LS_NAME_BYTES] = "";
    if (!scales.len || H5Rget_name(file, H5R_OBJECT, scales.p, path, sizeof path) <= 0)
        return false;
    ls_append(names->text, sizeof names->text, "%s%s", *names->text ? "," : "", basename(path));
    return strlen(names->text) < sizeof names->text - 1;
}

void ls_read_axis_names(ls_axis_names *names, int64_t file, const ls_array_facts *facts) {
    static const char list[] = "DIMENSION_LIST";
    *names = (ls_axis_names){0};
    if (facts->apart || H5Aexists_by_name(file, facts->name, list, H5P_DEFAULT) <= 0) return;
    ls_h5_scope scope = {0};
    hvl_t scales[LS_MOST_AXES] = {0};
    hid_t dataset = ls_h5_keep(&scope, H5Dopen2(file, facts->name, H5P_DEFAULT));
    hid_t attribute = ls_h5_keep(&scope, H5Aopen(dataset, list, H5P_DEFAULT));
    hid_t space = ls_h5_keep(&scope, H5Aget_space(attribute));
    bool named =
        H5Sget_simple_extent_npoints(space) == facts->rank &&
        H5Aread(attribute, ls_h5_keep(&scope, H5Tvlen_create(H5T_STD_REF_OBJ)), scales) >= 0;
    for (int axis = 0; axis < facts->rank; axis++) {
        if (named && is_listed(facts, axis)) named = append_name(names, dataset, scales[axis]);
        H5free_memory(scales[axis].p);
    }
    if (!named) *names = (ls_axis_names){0};
    ls_h5_release(&scope);
}

ls_axis_names ls_with_channels_last(const ls_axis_names *names) {
    const char *second = strchr(names->text, ','), *rest = second ? strchr(second + 1, ',') : NULL;
    if (!rest) return *names;
    ls_axis_names moved = {0};
    ls_append(moved.text, sizeof moved.text, "%.*s%s%.*s", (int)(second - names->text), names->text,
              rest, (int)(rest - second), second);
    return moved;
}

ls_axis_names ls_axis_names_but(const ls_axis_names *names, const ls_array_facts *facts,
                                int left_out) {
    ls_axis_names rest = {0};
    const char *name = names->text;
    for (int axis = 0; *name && axis < facts->rank; axis++) {
        if (!is_listed(facts, axis)) continue;
        int length = (int)strcspn(name, ",");
        if (axis != left_out)
            ls_append(rest.text, sizeof rest.text, "%s%.*s", *rest.text ? "," : "", length, name);
        name += length + (name[length] == ',');
    }
    return rest;
}

/* Where the name that starts `name` is in the list, or NULL. */
static const char *place_in(const char *list, const char *name) {
    size_t length = strcspn(name, ",");
    for (const char *at = list; *at; at += strspn(at, ",")) {
        if (strcspn(at, ",") == length && !strncmp(at, name, length)) return at;
        at += strcspn(at, ",");
    }
    return NULL;
}

bool ls_axes_are_swapped(const char *a, const char *b) {
    const char *rest = b;
    for (const char *name = a; *name; name += strspn(name, ",")) {
        if (place_in(b, name) && !(rest = place_in(rest, name))) return true;
        name += strcspn(name, ",");
    }
    return false;
}
