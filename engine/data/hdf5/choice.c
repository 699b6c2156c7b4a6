#include "data/hdf5/choice.h"

#include <string.h>
#include <strings.h>

#include "data/hdf5/attribute.h"
#include "data/hdf5/names.h"
#include "data/sides.h"
#include "data/text/vocabulary.h"

#define SEPARATORS "_- ."

static bool has_word(const char *name, const char *const *words) {
    for (const char *word = name; *word; word += strspn(word, SEPARATORS)) {
        size_t length = strcspn(word, SEPARATORS);
        for (const char *const *each = words; *each; each++)
            if (length == strlen(*each) && !strncasecmp(word, *each, length)) return true;
        word += length;
    }
    return false;
}

static bool is_named_like_labels(const ls_array_facts *array) {
    static const char *const words[] = {"y", "label", "labels", "target", "targets", "class", NULL};
    return has_word(ls_array_base_name(array), words);
}

/* What says where or which a sample is, and not what. */
static bool is_named_like_an_index(const ls_array_facts *array) {
    static const char *const words[] = {
        "index",     "indices", "indexes", "idx",      "id",       "ids",       "row",
        "rows",      "fold",    "folds",   "split",    "time",     "times",     "date",
        "lat",       "lon",     "file",    "files",    "filename", "filenames", "path",
        "paths",     "bnds",    "bounds",  "dates",    "latitude", "mask",      "longitude",
        "timestamp", "year",    "subject", "subjects", "session",  "patient",   "weight",
        "weights",   "length",  "lengths", NULL};
    const char *name = ls_array_base_name(array);
    bool tells_the_side = ls_names_agree(name, "is"); /* as is_train does */
    return !is_named_like_labels(array) && (tells_the_side || has_word(name, words));
}

/* NetCDF lists those that are not axes themselves in an attribute of the data. Labels may be
 * kept as one, but a coordinate named y is a place. */
static bool is_coordinate(const ls_entry *entry, const ls_listing *list,
                          const ls_array_facts *inputs) {
    const char *own = ls_array_base_name(&entry->facts);
    if (is_named_like_labels(&entry->facts) && !has_word(own, (const char *const[]){"y", NULL}))
        return false;
    char names[LS_NAME_BYTES] = "";
    ls_h5_scope scope = {0};
    if (*inputs->name && !inputs->apart && list->file >= 0)
        ls_h5_text(names, ls_h5_keep(&scope, H5Dopen2(list->file, inputs->name, H5P_DEFAULT)),
                   "coordinates");
    ls_h5_release(&scope);
    bool listed = false;
    for (char *rest = names, *name; (name = strsep(&rest, " "));)
        listed |= !strcmp(name, own);
    return listed || entry->is_scale;
}

/* Scores say how likely a dataset is to be the one, and are 0 if it cannot be. */
typedef int scorer(const ls_entry *entry, const ls_listing *list, const ls_array_facts *inputs);

static int score_as_inputs(const ls_entry *entry, const ls_listing *list,
                           const ls_array_facts *unused) {
    (void)list, (void)unused;
    const ls_array_facts *array = &entry->facts;
    if (ls_is_ragged(array->element)) return 4;
    if (!ls_is_number(array->element) || array->rank < 2 || entry->is_scale) return 0;
    int long_axes = ls_array_long_axes(array) + (array->apart == LS_FILE_EACH);
    bool one_row = array->dims[0] == 1 && ls_array_elements(array) > 1; /* in a short shard */
    if (is_named_like_labels(array)) return 1 + (long_axes > 1);
    if (long_axes < 2) return 1 + one_row;
    return array->rank > 2 ? 4 : 3;
}

static bool has_rows(const ls_array_facts *array, int64_t rows) {
    return array->rank && (array->dims[0] == rows || array->dims[array->rank - 1] == rows);
}

static bool has_rows_of(const ls_array_facts *array, const ls_array_facts *inputs) {
    return has_rows(array, inputs->dims[0]) ||
           (inputs->matlab && has_rows(array, inputs->dims[inputs->rank - 1]));
}

static int score_as_labels(const ls_entry *entry, const ls_listing *list,
                           const ls_array_facts *inputs) {
    const ls_array_facts *array = &entry->facts;
    /* In a file of labels alone, only an axis's own scale is known to be something else. */
    bool alone = !*inputs->name && list->count == 1;
    if (!strcmp(array->name, inputs->name) || !strcmp(array->name, LS_VOCABULARY_NAME) ||
        ls_is_ragged(array->element) || ls_array_long_axes(array) > 2 ||
        (is_named_like_an_index(array) && !alone) || is_coordinate(entry, list, inputs) ||
        ls_on_different_sides(array->name, inputs->name))
        return 0;
    return 1 + 2 * has_rows_of(array, inputs) + is_named_like_labels(array);
}

typedef struct {
    const ls_entry *entry;
    int score, ties;
} verdict;

static verdict find_best(const ls_listing *list, scorer *score_of, const ls_array_facts *inputs) {
    verdict best = {.score = 1};
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        int score = entry->kind == LS_ARRAY ? score_of(entry, list, inputs) : 0;
        if (score >= best.score)
            best = (verdict){entry, score, score == best.score ? best.ties + 1 : 1};
    }
    return best;
}

static ls_entry_kind look_up(ls_entry *entry, const ls_listing *list, const char *name) {
    if (!list->apart && !list->narrowed && list->file >= 0)
        return ls_look_up(entry, list, name, list->err);
    for (int i = 0; i < list->count; i++) {
        *entry = list->entries[i];
        const char *its = list->apart ? ls_array_base_name(&entry->facts) : entry->facts.name + 1;
        if (!strcmp(name, its) || !strcmp(name, entry->facts.name)) return entry->kind;
    }
    return LS_ABSENT;
}

/* Leaves `array` alone if there is nothing of the name, and it does not bind. */
static int take_named(ls_array_facts *array, const ls_listing *list, ls_wanted_name name,
                      const char *key) {
    ls_entry entry;
    if (!name.text || *array->name) return 0;
    ls_entry_kind kind = look_up(&entry, list, name.text);
    if (kind == LS_UNREADABLE) return LOCKSTEP_BAD_INPUT;
    if (kind == LS_ARRAY) *array = entry.facts;
    if (kind == LS_ARRAY || (!name.binds && kind != LS_ODD)) return 0;
    return ls_refuse_with_list(list, ls_phrase_of("no usable dataset named '%s'", name.text).text,
                               ls_phrase_of("set data.%s to one of them", key).text);
}

/* The name that is wanted, or else the key's own. Without either, all must be there to be seen. */
static int take_by_name(ls_array_facts *array, const ls_listing *list, ls_wanted_name name,
                        const char *key) {
    memset(array, 0, sizeof *array);
    LS_TRY(take_named(array, list, name, key));
    LS_TRY(take_named(array, list, (ls_wanted_name){.text = key}, key));
    if (*array->name || !list->obstacle.status) return 0;
    *list->err = list->obstacle;
    return list->err->status;
}

/* The size of cells and of rows of varying length is not known, so only names can rule them out. */
static bool may_be_the_inputs(const ls_entry *odd, const ls_entry *chosen) {
    const ls_array_facts *its = &odd->facts;
    if (!odd->indirect || ls_name_is_plain(its->name, false))
        return odd->indirect || odd->bytes > chosen->bytes;
    return !ls_name_is_plain(chosen->facts.name, false) && !is_named_like_labels(its) &&
           !is_named_like_an_index(its);
}

/* A dataset of a type that is not read may be the one that was meant. */
static bool has_odd_rival(const ls_listing *list, const ls_entry *chosen, bool labels) {
    int64_t first = chosen->facts.dims[0], last = chosen->facts.dims[chosen->facts.rank - 1];
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++)
        if (entry->kind == LS_ODD &&
            (has_rows(&entry->facts, first) || (last > 1 && has_rows(&entry->facts, last))) &&
            (labels ? is_named_like_labels(&entry->facts) && !is_named_like_labels(&chosen->facts)
                    : may_be_the_inputs(entry, chosen)))
            return true;
    return false;
}

/* Inputs that were called just that may have any name, as their shape and units are checked. */
static int check_stand_in(const ls_array_facts *found, const ls_listing *list, ls_wanted_name name,
                          bool labels) {
    const char *own = ls_array_base_name(found), *key = labels ? "labels" : "inputs";
    if (!name.text || !name.insists || ls_names_agree(own, name.text) ||
        ls_name_is_plain(own, labels) || (!labels && ls_name_is_plain(name.text, false)))
        return 0;
    return LS_REFUSE(list->err,
                     "%s: has no '%s', which held the %s in training, and %s may be something "
                     "else; if it is the same, set %s=%s, or in train, %s=%s:%s",
                     list->path, name.text, key, found->name, key, own,
                     labels ? "validation_labels" : "validation", list->path, found->name + 1);
}

/* With X_test for the inputs, labels=y_train means y_test. */
static int follow_inputs(ls_array_facts *labels, const ls_listing *list,
                         const ls_array_facts *inputs) {
    if (!ls_on_different_sides(labels->name, inputs->name)) return 0;
    int side = ls_side_of(inputs->name, LS_ANY_SIDE).side;
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++)
        if (entry->kind == LS_ARRAY && ls_names_agree(entry->facts.name, labels->name) &&
            ls_side_of(entry->facts.name, LS_ANY_SIDE).side == side) {
            *labels = entry->facts;
            return 0;
        }
    return LS_REFUSE(list->err,
                     "%s: %s and %s are on different sides of a split; name the labels of the "
                     "first with labels=NAME, or with train_labels or validation_labels=FILE:NAME",
                     list->path, inputs->name, labels->name);
}

int ls_choose_inputs(ls_array_facts *inputs, const ls_listing *list, ls_wanted_name name) {
    LS_TRY(take_by_name(inputs, list, name, "inputs"));
    if (!*inputs->name) {
        verdict best = find_best(list, score_as_inputs, NULL);
        if (best.ties != 1 || has_odd_rival(list, best.entry, false))
            return ls_refuse_with_list(
                list, best.ties ? "cannot tell which dataset holds the inputs" : "found no inputs",
                "name one with inputs=NAME, or a group with FILE:GROUP");
        *inputs = best.entry->facts;
        LS_TRY(check_stand_in(inputs, list, name, false));
    }
    if (inputs->element.kind != LS_STRING &&
        (!ls_is_ragged(inputs->element) || ls_array_elements(inputs) == inputs->dims[0]))
        return 0;
    return ls_refuse_with_list(list,
                               "the inputs must be numbers, or one encoded image or sequence a row",
                               "name them with inputs=NAME");
}

int ls_choose_labels(ls_array_facts *labels, const ls_listing *list, ls_wanted_name name,
                     const ls_array_facts *inputs, ls_label_need need) {
    LS_TRY(take_by_name(labels, list, name, "labels"));
    if (!*labels->name) {
        verdict best = find_best(list, score_as_labels, inputs);
        if (need != LS_LABELS_REQUIRED && best.score == 1) return 0;
        if (best.ties != 1 || has_odd_rival(list, best.entry, true))
            return ls_refuse_with_list(
                list, best.ties ? "cannot tell which dataset holds the labels" : "found no labels",
                "name them with labels=NAME, or their file with train_labels=FILE or "
                "validation_labels=FILE");
        *labels = best.entry->facts;
        labels->guessed = *inputs->name && !is_named_like_labels(labels);
        if (need != LS_LABELS_IGNORED) LS_TRY(check_stand_in(labels, list, name, true));
    }
    LS_TRY(follow_inputs(labels, list, inputs));
    if (!ls_is_ragged(labels->element) &&
        (labels->element.kind != LS_STRING || ls_array_elements(labels) == labels->dims[0] ||
         (ls_array_long_axes(labels) < 2 && !labels->apart)))
        return 0;
    return ls_refuse_with_list(
        list, "the labels must be numbers, or one string a row",
        labels->element.kind == LS_STRING
            ? "if they are rows of single characters, save them as strings (in xarray, with "
              ".astype(str)), and otherwise name them with labels=NAME"
            : "name them with labels=NAME");
}
