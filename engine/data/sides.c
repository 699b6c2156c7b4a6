#include "data/sides.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Whether a word starts or ends just before `at`. A lone x or y is a word, as in ytest. */
static bool is_break(const char *name, const char *at) {
    if (at == name) return true;
    int before = (unsigned char)at[-1], after = (unsigned char)*at;
    return !isalpha(before) || !isalpha(after) || (islower(before) && isupper(after)) ||
           (strchr("xyXY", before) && (at == name + 1 || at[-2] == '/')) ||
           (strchr("xyXY", after) && !at[1]);
}

ls_sided_name ls_side_of(const char *name, int sides) {
    static const struct {
        const char *text;
        int side;
    } words[] = {{"train", LS_TRAINING_SIDE},        {"training", LS_TRAINING_SIDE},
                 {"val", LS_VALIDATION_SIDE},        {"valid", LS_VALIDATION_SIDE},
                 {"validation", LS_VALIDATION_SIDE}, {"test", LS_TEST_SIDE},
                 {"testing", LS_TEST_SIDE}};
    ls_sided_name found = {.name = name};
    for (const char *at = name; *at; at++) {
        if (!is_break(name, at)) continue;
        for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
            size_t length = strlen(words[i].text);
            if (words[i].side & sides && !strncasecmp(at, words[i].text, length) &&
                is_break(name, at + length))
                found = (ls_sided_name){name, words[i].side, (size_t)(at - name), length};
        }
    }
    return found;
}

bool ls_on_different_sides(const char *a, const char *b) {
    int first = ls_side_of(a, LS_ANY_SIDE).side, second = ls_side_of(b, LS_ANY_SIDE).side;
    return first && second && first != second;
}
