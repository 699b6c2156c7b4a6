#include "data/image/path_table.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "data/image/formats.h"
#include "data/serialize.h"
#include "data/text/lexicon.h"

#define NOT_THERE "is no photo, from the table's folder or from the working directory"

/* What is known of each row, as flags that hosts add to. */
enum { BESIDE_TABLE, IN_WORKING_FOLDER, TWO_FILES, FLAGS };

static ls_path path_of(const ls_photo_table *self, const ls_file_row *row, int base) {
    ls_path path = {""};
    const char *name = row->name;
    while (name[0] == '.' && (name[1] == '/' || name[1] == '\\'))
        name += 2;
    int folder =
        base == BESIDE_TABLE && *name != '/' ? (int)(basename(self->path) - self->path) : 0;
    ls_append(path.text, sizeof path.text, "%.*s%s", folder, self->path, name);
    for (char *at = path.text + folder; (at = strchr(at, '\\'));)
        *at = '/';
    return path;
}

static int look_for_paths(int64_t **flags, ls_photo_table *self, ls_error *err) {
    LS_TRY(LS_NEW(*flags, FLAGS * self->table.count, &self->scratch, err));
    for (int64_t i = 0; i < self->table.count; i++) {
        int64_t *found = *flags + FLAGS * i;
        struct stat info[2];
        ls_spill_step();
        for (int base = BESIDE_TABLE; base <= IN_WORKING_FOLDER; base++) {
            ls_path path = path_of(self, &self->table.rows[i], base);
            found[base] = !stat(path.text, &info[base]) && S_ISREG(info[base].st_mode) &&
                          ls_is_photo_file(path.text);
        }
        found[TWO_FILES] = found[BESIDE_TABLE] && found[IN_WORKING_FOLDER] &&
                           (info[0].st_dev != info[1].st_dev || info[0].st_ino != info[1].st_ino);
        ls_comm_pulse(self->job->comm);
    }
    return 0;
}

/* All paths start in one folder: the one where more of them lead to a photo. */
static int choose_base(int *base, const ls_photo_table *self, const int64_t *flags, ls_error *err) {
    int64_t lead = 0, doubt = -1;
    for (int64_t i = self->table.count - 1; i >= 0; i--) {
        ls_spill_step();
        lead += flags[FLAGS * i + IN_WORKING_FOLDER] - flags[FLAGS * i + BESIDE_TABLE];
        if (flags[FLAGS * i + TWO_FILES]) doubt = i;
    }
    *base = lead > 0 ? IN_WORKING_FOLDER : BESIDE_TABLE;
    if (lead || doubt < 0) return 0;
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "'%.200s' is one photo beside the table and another in the working directory; "
                 "write full paths, or start in another folder",
                 self->table.rows[doubt].name);
    return ls_place_row(self, &self->table.rows[doubt], err);
}

static int list_paths(lockstep_strings *list, ls_photo_table *self, const int64_t *flags,
                      ls_error *err) {
    int base;
    ls_lexicon paths = {0};
    const char **items;
    LS_TRY(choose_base(&base, self, flags, err));
    LS_TRY(LS_NEW(items, self->table.count, &self->scratch, err));
    for (int64_t i = 0; i < self->table.count; i++) {
        const ls_file_row *row = &self->table.rows[i];
        ls_spill_step();
        if ((self->part_of[i] = flags[FLAGS * i + base] ? paths.count : -1) < 0) continue;
        ls_path path = path_of(self, row, base);
        int64_t twin = paths.words ? ls_lexicon_find(&paths, path.text) : -1;
        if (twin >= 0)
            return ls_refuse_doubled_row(self, row, paths.words[twin].first, path.text, err);
        LS_TRY(
            ls_lexicon_add(&paths, (ls_word){path.text, .first = row->line}, &self->scratch, err));
        items[self->part_of[i]] = paths.words[self->part_of[i]].text;
    }
    *list = (lockstep_strings){items, (int)paths.count};
    return paths.count ? 0 : ls_photo_table_apply(self, NOT_THERE, err);
}

static int label_paths(ls_photo_table *self, int count, ls_error *err) {
    if (self->catalog->count != count)
        return LS_REFUSE(err, "%s: its photos changed while they were listed; start again",
                         self->path);
    for (int64_t i = 0; i < self->table.count; i++)
        if (self->part_of[i] >= 0)
            ls_part_at(self->catalog, self->part_of[i])->skipped = i - self->part_of[i];
    return ls_photo_table_apply(self, NOT_THERE, err);
}

int ls_refuse_more_tables(const char *path, ls_error *err) {
    return LS_REFUSE(err,
                     "%s: a table of paths must be all of the data; name it alone and without "
                     "wildcards, and join several into one",
                     path);
}

int ls_catalog_from_paths(ls_photo_table *self, ls_error *err) {
    ls_comm *comm = self->job->comm;
    const ls_catalog_request *request = self->request;
    if (request->files.count > 1)
        return ls_comm_agree(comm, ls_refuse_more_tables(self->path, err), err);
    ls_catalog_request photos = {
        .settings = request->settings, .labels = LS_LABELS_IGNORED, .as_listed = true};
    int64_t *flags = NULL;
    LS_TRY(ls_photo_table_share(self, (ls_file_test){0}, err));
    LS_TRY(ls_comm_agree(comm, look_for_paths(&flags, self, err), err));
    LS_TRY(ls_combine_list(comm, flags, FLAGS * self->table.count, LS_GREATEST, err));
    LS_TRY(ls_comm_agree(comm, list_paths(&photos.files, self, flags, err), err));
    LS_TRY(ls_catalog_build(self->catalog, self->job, &photos, self->pool, err));
    return ls_comm_agree(comm, label_paths(self, photos.files.count, err), err);
}
