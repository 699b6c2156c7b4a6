#include "data/split_check.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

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
    for (const ls_part *part = catalog->parts + 1; part < catalog->parts + catalog->count; part++) {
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

/* The first part whose class, or whose file's first word, is one of `words`. */
static const ls_part *part_called(const ls_catalog *catalog, const char *const *words) {
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count; part++) {
        const char *name = part->contents ? basename(part->location.path) : part->labels;
        size_t length = strcspn(name, part->contents ? ".-_" : "");
        for (const char *const *word = words; *word; word++)
            if (strlen(*word) == length && !strncasecmp(name, *word, length)) return part;
    }
    return NULL;
}

int ls_check_for_mixups(const ls_catalog *catalog, const ls_catalog_request *request,
                        const ls_voice *voice, ls_error *err) {
    if (request->files.count > 1) return 0;
    LS_TRY(check_shards(catalog, err));
    if (request->labels == LS_LABELS_IGNORED) return 0;
    const ls_part *train = part_called(catalog, (const char *const[]){"train", "training", NULL});
    const ls_part *other = part_called(
        catalog, (const char *const[]){"val", "valid", "validation", "test", "testing", NULL});
    if (!train || !other) return 0;
    const char *name = request->files.items[0];
    if (!train->contents && !other->contents)
        return LS_REFUSE(err,
                         "%s: its folders '%s' and '%s' would be taken for classes; name one of "
                         "them, as in train=%s/%s validation=%s/%s",
                         name, train->labels, other->labels, name, train->labels, name,
                         other->labels);
    ls_say(voice, LOCKSTEP_WARNING,
           "%s takes in both %s and %s; to keep them apart, name the files themselves", name,
           train->location.path, other->location.path);
    return 0;
}
