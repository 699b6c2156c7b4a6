#include "data/image/folders.h"

#include <string.h>

#include "data/text/lexicon.h"

static int list_classes(ls_lexicon *classes, const ls_catalog *catalog, ls_pool *pool,
                        ls_error *err) {
    *classes = (ls_lexicon){0};
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part))
        if (!part->contents)
            LS_TRY(ls_lexicon_add(classes, (ls_word){.text = part->labels}, pool, err));
    return 0;
}

int ls_check_class_folders(const ls_catalog *catalog, const ls_file_list *files, ls_pool *pool,
                           ls_error *err) {
    if (!files->bare_count && !files->array_count) return 0;
    ls_lexicon classes;
    LS_TRY(list_classes(&classes, catalog, pool, err));
    for (int64_t i = 0; classes.count && i < files->array_count; i++)
        if (ls_lexicon_find(&classes, files->arrays[i].class_name) >= 0)
            return LS_REFUSE(err, LS_MIXED_CLASS_TEXT, files->arrays[i].location.path);
    for (int64_t i = 0; classes.count && i < files->bare_count; i++) {
        const char *name = basename(files->bare[i]);
        /* `runs` is where training writes, when it is started in the photos' own folder. */
        if (ls_lexicon_find(&classes, name) >= 0 || !strcmp(name, "runs")) continue;
        return LS_REFUSE(err,
                         "%s: this class has no photos in " LS_PHOTO_FORMATS "; restore them, or "
                         "if it is no class, move it away or start its name with a dot",
                         files->bare[i]);
    }
    return 0;
}

int ls_find_lost_class(const ls_part **lost, const ls_catalog *before, const ls_catalog *after,
                       ls_pool *pool, ls_error *err) {
    ls_lexicon kept;
    LS_TRY(list_classes(&kept, after, pool, err));
    *lost = NULL;
    for (const ls_part *part = before->parts; !*lost && part < before->parts + before->count;
         part = ls_next_part(part))
        if (!part->contents && kept.count && ls_lexicon_find(&kept, part->labels) < 0) *lost = part;
    return 0;
}
