#include "data/table/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { MOST_LISTED = 12 };

bool ls_is_among(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words;
}

bool ls_is_label_name(const char *name) {
    return ls_is_among(name, (const char *const[]){"label", "labels", "target", "class", "y",
                                                   "category", "sentiment", NULL});
}

bool ls_is_text_name(const char *name) {
    return ls_is_among(name, (const char *const[]){"text", "review", "sentence", NULL});
}

/* Customer ID, customer_id and PassengerId, but neither humid nor COVID. */
bool ls_is_id_name(const char *name) {
    size_t length = strlen(name);
    if (!strncasecmp(name, "unnamed: 0", 10) ||
        ls_is_among(name, (const char *const[]){"id", "index", "level_0", "rownames", NULL}))
        return true;
    if (length < 3 || !ls_ends_with(name, "id")) return false;
    unsigned char before = (unsigned char)name[length - 3];
    return strchr(" _-.", before) || (name[length - 2] == 'I' && islower(before));
}

const char *ls_match_names(int64_t *found, ls_names names, const char *const *others,
                           ls_column_list wanted) {
    /* Each search starts where the last ended, which is the place if the order is the same. */
    for (int64_t i = 0, at = -1; i < wanted.count; i++) {
        const char *name = others[wanted.items ? wanted.items[i] : i];
        int64_t tried = 0;
        while (tried < names.count &&
               strcasecmp(names.items[at = (at + 1) % names.count], name) != 0)
            tried++;
        if (tried == names.count) return name;
        if (found) found[i] = at;
    }
    return NULL;
}

int64_t ls_column_named(ls_names names, const char *name, size_t length) {
    for (; length && *name == ' '; length--)
        name++;
    while (length && name[length - 1] == ' ')
        length--;
    for (int pass = 0; names.items && pass < 2; pass++)
        for (int64_t i = 0; i < names.count; i++)
            if (strlen(names.items[i]) == length &&
                !(pass ? strncasecmp : strncmp)(names.items[i], name, length))
                return i;
    char *end;
    int64_t number = strtoll(name, &end, 10);
    return end == name + length && number >= 1 && number <= names.count ? number - 1 : -1;
}

ls_phrase ls_column_text(ls_names names, int64_t column) {
    if (names.items && *names.items[column]) return ls_phrase_of("'%.60s'", names.items[column]);
    return ls_phrase_of("%" PRId64, column + 1);
}

ls_column_listing ls_list_columns(ls_names names, ls_column_list list) {
    ls_column_listing listing = {""};
    for (int64_t i = 0; i < list.count; i++)
        if (i < MOST_LISTED - 1 || i == list.count - 1)
            ls_append(listing.text, sizeof listing.text, "%s%s%s", i ? ", " : "",
                      i >= MOST_LISTED ? "..., " : "",
                      ls_column_text(names, list.items ? list.items[i] : i).text);
    return listing;
}
