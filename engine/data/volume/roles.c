#include "data/volume/roles.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "data/sides.h"

typedef struct {
    const char *text;
    ls_name_role role;
    bool weak; /* it says so only where it stands alone */
} role_word;

static const role_word words[] = {
    {"raw", LS_IMAGE_ROLE, false},
    {"image", LS_IMAGE_ROLE, false},
    {"img", LS_IMAGE_ROLE, false},
    {"input", LS_IMAGE_ROLE, false},
    {"data", LS_IMAGE_ROLE, true},
    {"volume", LS_IMAGE_ROLE, true},
    {"x", LS_IMAGE_ROLE, true},
    {"label", LS_MASK_ROLE, false},
    {"mask", LS_MASK_ROLE, false},
    {"seg", LS_MASK_ROLE, false},
    {"segmentation", LS_MASK_ROLE, false},
    {"target", LS_MASK_ROLE, false},
    {"annotation", LS_MASK_ROLE, false},
    {"gt", LS_MASK_ROLE, false},
    {"groundtruth", LS_MASK_ROLE, false},
    {"y", LS_MASK_ROLE, true},
};

static bool is_separator(char letter) {
    return (unsigned char)letter < 128 && !isalnum((unsigned char)letter);
}

/* Words end at separators, between letters and digits, and before the capital of camelCase. */
static ls_span next_word(const char *name, int64_t from, int64_t end) {
    while (from < end && is_separator(name[from]))
        from++;
    int64_t to = ls_min(from + 1, end);
    for (; to < end && !is_separator(name[to]); to++) {
        int before = (unsigned char)name[to - 1], here = (unsigned char)name[to];
        if (!isdigit(before) != !isdigit(here) || (islower(before) && isupper(here))) break;
    }
    return (ls_span){from, to};
}

#define EACH_WORD(word, name, span)                                                           \
    for (ls_span word = next_word(name, (span).first, (span).end); (word).first < (span).end; \
         (word) = next_word(name, (word).end, (span).end))

/* In the singular or the plural. */
static const role_word *look_up(const char *name, ls_span word) {
    size_t length = (size_t)(word.end - word.first);
    if (length > 2 && tolower((unsigned char)name[word.end - 1]) == 's') length--;
    for (const role_word *each = words; each < words + LS_COUNT(words); each++)
        if (strlen(each->text) == length && !strncasecmp(name + word.first, each->text, length))
            return each;
    return NULL;
}

static ls_name_role role_of_part(const char *name, ls_span part, bool weak_too) {
    const role_word *strong = NULL, *weak = NULL;
    int others = 0;
    EACH_WORD(word, name, part) {
        const role_word *known = look_up(name, word);
        ls_phrase text = ls_phrase_of("%.*s", (int)(word.end - word.first), name + word.first);
        if (known) *(known->weak ? &weak : &strong) = known;
        others += !known && !ls_side_of(text.text, LS_ANY_SIDE).side;
    }
    return strong ? strong->role : weak && weak_too && !others ? weak->role : LS_UNSAID;
}

static ls_role_found last_role(const char *name, ls_span within, bool weak_too) {
    for (int64_t end = within.end, first; end > within.first; end = first - 1) {
        for (first = end; first > within.first && name[first - 1] != '/';)
            first--;
        ls_name_role role = role_of_part(name, (ls_span){first, end}, weak_too);
        if (role) return (ls_role_found){role, {first, end}};
    }
    return (ls_role_found){0};
}

size_t ls_stem_length(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    return dot ? (size_t)(dot - path) : strlen(path);
}

ls_name_role ls_role_of_path(const char *path) {
    int64_t file = basename(path) - path, end = (int64_t)ls_stem_length(path);
    ls_name_role role = last_role(path, (ls_span){0, file}, false).role;
    if (!role) role = last_role(path, (ls_span){file, end}, false).role;
    return role ? role : last_role(path, (ls_span){0, end}, true).role;
}

ls_role_found ls_role_of_dataset(const char *name) {
    return last_role(name, (ls_span){0, (int64_t)strlen(name)}, true);
}

void ls_append_key(char *key, size_t size, const char *name, size_t length) {
    size_t start = strlen(key);
    EACH_WORD(word, name, ((ls_span){0, (int64_t)length}))
    if (!look_up(name, word))
        ls_append(key, size, "%.*s ", (int)(word.end - word.first), name + word.first);
    for (char *letter = key + start; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
}
