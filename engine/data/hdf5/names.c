#include "data/hdf5/names.h"

#include <ctype.h>
#include <string.h>

#include "data/element.h"
#include "data/sides.h"

#define SEPARATORS "_-./ "

bool ls_name_belongs_to(const char *name, const char *part) {
    for (const char *at = name; *part && (at = strcasestr(at + 1, part));)
        if (strchr(SEPARATORS, at[-1]) && strchr(SEPARATORS, at[strlen(part)])) return true;
    ls_sided_name sided = ls_side_of(name, LS_ANY_SIDE); /* as in Xtrain */
    return !*part ||
           (strlen(part) == sided.length && !strncasecmp(name + sided.start, part, sided.length));
}

static void take_stem(char stem[LS_NAME_BYTES], const char *name) {
    ls_sided_name base = ls_side_of(basename(name), LS_ANY_SIDE);
    size_t length = 0;
    for (size_t i = 0; base.name[i] && length < LS_NAME_BYTES - 1; i++)
        if ((i < base.start || i >= base.start + base.length) && !strchr(SEPARATORS, base.name[i]))
            stem[length++] = (char)tolower((unsigned char)base.name[i]);
    stem[length] = '\0';
}

bool ls_names_agree(const char *a, const char *b) {
    char first[LS_NAME_BYTES], second[LS_NAME_BYTES];
    take_stem(first, a);
    take_stem(second, b);
    return !strcmp(first, second);
}

bool ls_name_is_plain(const char *name, bool labels) {
    static const char *const plain[2][16] = {{"x", "set_x", "input", "inputs", "data", "image",
                                              "images", "img", "imgs", "pixels", "features",
                                              "samples", "arr_0", ""},
                                             {"y", "set_y", "label", "labels", "target", "targets",
                                              "class", "class_label", "class_labels", "arr_1"}};
    for (const char *const *word = plain[labels]; *word; word++)
        if (ls_names_agree(name, *word)) return true;
    return false;
}
