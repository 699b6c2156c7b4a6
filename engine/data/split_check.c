#include "data/split_check.h"

#include <fnmatch.h>
#include <string.h>

#include "data/sides.h"

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

/* A path as pack writes it: F-00001-of-00004.h5 has the stem F, and the set -of-00004.h5. */
typedef struct {
    size_t stem;
    const char *set;
} shard_name;

static shard_name shard_name_of(const char *path) {
    const char *ending = strrchr(basename(path), '.');
    if (!ending) ending = path + strlen(path);
    bool sharded =
        ending - path >= 15 && !fnmatch("-" FIVE_DIGITS "-of-" FIVE_DIGITS "*", ending - 15, 0);
    return (shard_name){(size_t)(ending - path) - (sharded ? 15 : 0), sharded ? ending - 9 : ""};
}

/* Files of one stem are neighbours, as the parts are in order of name. */
static int check_shards(const ls_catalog *catalog, ls_error *err) {
    for (const ls_part *part = catalog->parts + 1; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        const char *before = part[-1].location.path, *path = part->location.path;
        shard_name a = shard_name_of(before), b = shard_name_of(path);
        if (part->contents && a.stem == b.stem && !strncmp(before, path, a.stem) &&
            strcmp(a.set, b.set) != 0)
            return LS_REFUSE(err,
                             "%s and %s come from different packs, and may hold the same samples; "
                             "remove the older files, or name one set, as in '%.*s-*%s'",
                             before, path, (int)a.stem, path, *a.set ? a.set : b.set);
    }
    return 0;
}

static ls_sided_name side_of(const ls_part *part, int sides) {
    return ls_side_of(part->contents ? basename(part->location.path) : part->labels, sides);
}

/* What follows the word for the side, less a number. */
static const char *rest_of(ls_sided_name name) {
    const char *rest = name.name + name.start + name.length;
    return rest + strspn(rest, ".-_ 0123456789");
}

/* Files may go on with the numbers of their shards. Classes such as bullet_train and test_tube
 * have nothing to do with each other. */
static bool are_a_pair(ls_sided_name a, ls_sided_name b, bool files) {
    return b.length && a.start == b.start && !strncmp(a.name, b.name, a.start) &&
           (files || !strcmp(rest_of(a), rest_of(b)));
}

static int refuse_both_sides(const char *name, const ls_part *train, const ls_part *other,
                             ls_error *err) {
    if (train->contents)
        return LS_REFUSE(err,
                         "%s: takes in both %s and %s; name one side, or to use both, list them, "
                         "as in [A, B]",
                         name, train->location.path, other->location.path);
    return LS_REFUSE(err,
                     "%s: its folders '%s' and '%s' would be taken for classes; name one of them, "
                     "as in train=%s/%s validation=%s/%s",
                     name, train->labels, other->labels, name, train->labels, name, other->labels);
}

static int check_sides(const ls_catalog *catalog, const char *name, ls_error *err) {
    const ls_part *end = catalog->parts + catalog->count;
    ls_sided_name tried = {0};
    for (const ls_part *train = catalog->parts; train < end; train = ls_next_part(train)) {
        ls_sided_name side = side_of(train, LS_TRAINING_SIDE);
        if (!side.length || are_a_pair(side, tried, train->contents)) continue;
        tried = side;
        for (const ls_part *other = catalog->parts; other < end; other = ls_next_part(other))
            if (are_a_pair(side, side_of(other, LS_VALIDATION_SIDE | LS_TEST_SIDE),
                           train->contents))
                return refuse_both_sides(name, train, other, err);
    }
    return 0;
}

/* A shard that has lost its labels must not bring some other dataset in their place. */
static int check_label_names(const ls_catalog *catalog, ls_error *err) {
    const ls_part *first = catalog->parts;
    for (const ls_part *part = first + 1; part < first + catalog->count;
         part = ls_next_part(part)) {
        if (!first->contents || !part->contents) continue;
        const ls_array_facts *a = &first->contents->labels, *b = &part->contents->labels;
        if (*a->name && *b->name && (a->guessed || b->guessed) &&
            strcmp(ls_array_base_name(a), ls_array_base_name(b)) != 0)
            return LS_REFUSE(err,
                             "the labels would be %s in %s, but %s in %s; give them one name, and "
                             "set labels=NAME",
                             a->name, first->labels, b->name, part->labels);
    }
    return 0;
}

int ls_check_for_mixups(const ls_catalog *catalog, const ls_catalog_request *request,
                        ls_error *err) {
    LS_TRY(check_label_names(catalog, err));
    if (request->files.count > 1) return 0;
    LS_TRY(check_shards(catalog, err));
    if (request->labels == LS_LABELS_IGNORED) return 0;
    return check_sides(catalog, request->files.items[0], err);
}
