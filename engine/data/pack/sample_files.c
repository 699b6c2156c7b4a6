/* sample_files.c: the source for files of arrays that are each one sample. Its label is in the
 * file, or in a table that names the file, or is the folder that it lies in. */
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/files.h"
#include "data/image/name_index.h"
#include "data/pack/array_file.h"
#include "data/pack/array_list.h"
#include "data/split_check.h"
#include "data/table/file_table.h"

#define LARGEST_LONE_SAMPLE (16 * LS_MIB) /* past this, a file alone is not opened twice to see */

typedef struct {
    ls_array_list list;
    ls_name_index index;
    ls_array_file file;
    ls_source_request request; /* for each file */
    ls_pack_source forms;      /* of the first file */
    const void **labels;       /* by file, unless they are inside */
    int64_t sample;
} samples;

static int next(ls_record *record, ls_pack_source *source, ls_error *err) {
    samples *self = source->state;
    int64_t sample = self->sample++;
    ls_spill_jump(); /* to its label */
    const char *path = source->paths.items[sample];
    LS_TRY(ls_array_file_open(&self->file, path, &self->request, true, err));
    LS_TRY(ls_adopt_forms(&self->forms, &self->file, path, false, err));
    LS_TRY(ls_array_file_start(&self->file, err));
    LS_TRY(ls_array_file_next(record, &self->file, err));
    if (!self->labels) return 0;
    const void *label = self->labels[sample];
    bool text = source->labels.element.kind == LS_STRING;
    record->label =
        (ls_field){label, text ? (int64_t)strlen(label) + 1 : ls_row_bytes(&source->labels)};
    return 0;
}

static void close_samples(ls_pack_source *source) {
    samples *self = source->state;
    ls_array_file_close(&self->file);
}

static int start(samples **made, ls_pack_source *source, ls_error *err) {
    LS_TRY(LS_NEW(*made, 1, &source->pool, err));
    source->state = *made;
    source->close = close_samples;
    (*made)->request = source->request;
    return 0;
}

static int open_first(samples *self, ls_pack_source *source, ls_error *err) {
    const char *path = source->paths.items[0];
    self->forms.paths = source->paths;
    LS_TRY(ls_array_file_open(&self->file, path, &self->request, true, err));
    return ls_adopt_forms(&self->forms, &self->file, path, true, err);
}

static void adopt_first(const samples *self, ls_pack_source *source) {
    source->inputs = self->forms.inputs;
    source->rows = source->paths.count;
    source->named = true;
    source->next = next;
    if (self->labels) return;
    source->labels = self->forms.labels;
    source->has_labels = self->forms.has_labels;
}

/* ---- Labels from folders ---- */

static int take_folders(samples *self, ls_pack_source *source, ls_error *err) {
    const ls_catalog *files = &self->list.files;
    ls_catalog_request named = {source->request.names, .labels = LS_LABELS_REQUIRED};
    LS_TRY(ls_check_for_mixups(files, &named, err));
    if (self->list.photo) return LS_REFUSE(err, LS_MIXED_CLASS_TEXT, self->list.photo);
    if (self->list.bare)
        return LS_REFUSE(err,
                         "%s: holds no .npy, .npz or .mat file, so its class would be lost; fill "
                         "it or remove it",
                         self->list.bare);
    LS_TRY(LS_NEW(self->labels, files->count, &source->pool, err));
    for (int64_t i = 0; i < files->count; i++)
        if (!*(const char *)(self->labels[i] = ls_part_at(files, i)->labels))
            return LS_REFUSE(err, "%s: lies outside the class folders; move it into one, or away",
                             ls_part_at(files, i)->location.path);
    source->labels = (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    source->has_labels = true;
    return 0;
}

/* ---- Labels from a table ---- */

static bool is_listed(const void *index, const char *cell) {
    return ls_name_index_find(index, cell).part >= 0;
}

static int join(samples *self, ls_pack_source *source, const char *path, ls_error *err) {
    const ls_source_request *request = &source->request;
    const ls_part *parts = self->list.files.parts;
    ls_file_table table;
    LS_TRY(ls_read_file_table(
        &table,
        &(ls_file_table_request){
            request->job, request->settings, path, LS_LABELS_REQUIRED, {is_listed, &self->index}},
        &source->pool, err));
    LS_TRY(LS_NEW(self->labels, source->paths.count, &source->pool, err));
    for (const ls_file_row *row = table.rows; row < table.rows + table.count; row++) {
        ls_name_match match = ls_name_index_find(&self->index, row->name);
        if (match.crosses) match.part = -1;
        if (match.part < 0 || match.rival >= 0 || self->labels[match.part])
            return LS_REFUSE(
                err, "%s, line %" PRId64 ": '%.200s' %s", path, row->line, row->name,
                match.part < 0     ? "names none of the files; correct it or take the row out"
                : match.rival >= 0 ? "may be more than one file; write its suffix and its folder"
                                   : "names a file a second time; take one row out");
        self->labels[match.part] = row->label;
    }
    for (int i = 0; i < source->paths.count; i++) {
        ls_spill_step();
        if (!self->labels[i])
            return LS_REFUSE(err, "%s: no row of %s names it; add one, or move the file away",
                             parts[i].location.path, path);
    }
    source->labels = table.labels;
    source->label_names = table.label_names;
    source->has_labels = true;
    return 0;
}

static int find_table(bool *found, samples *self, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    *found = false;
    if (request->label_files.count != 1 || source->paths.count == 1) return 0;
    LS_TRY(ls_name_index_build(&self->index, &self->list.files, &source->pool, err));
    *found = ls_names_files(request->job, request->settings, request->label_files.items[0],
                            (ls_file_test){is_listed, &self->index});
    return 0;
}

/* ---- One sample to a file, or many ---- */

static bool has_class_folders(const ls_catalog *files) {
    for (int64_t i = 0; i < files->count; i++)
        if (*ls_part_at(files, i)->labels) return true;
    return false;
}

static int classify(bool *one_each, samples *self, ls_pack_source *source, bool joined,
                    ls_error *err) {
    const ls_source_request *request = &source->request;
    const ls_array_file *file = &self->file;
    int64_t wanted = ls_sample_values(request), values = ls_row_elements(&file->input_form);
    int64_t rows = file->input_form.rank ? file->input_form.dims[0] : 1;
    bool several = source->paths.count > 1,
         foldered = self->list.from_folder && has_class_folders(&self->list.files);
    bool lone_label = file->has_labels && ls_row_elements(&file->label_form) == 1;
    if (joined ||
        (values == wanted && (rows > 1 || self->list.from_folder || (several && lone_label))))
        *one_each = true;
    else if (file->has_labels)
        *one_each = several && lone_label && rows > 1;
    else
        *one_each = foldered && !(wanted && values == ls_times(rows, wanted));
    if (*one_each || !self->list.from_folder || !several || wanted || file->has_labels ||
        request->label_files.count)
        return 0;
    return LS_REFUSE(
        err,
        "%s: cannot tell whether each file, such as %s of %s, is one sample or many; set "
        "shape to that of one sample, or name a table of file names and labels",
        request->names.items[0], source->paths.items[0], ls_row_text(&file->input_form).text);
}

int ls_open_samples(ls_pack_source *source, ls_array_list *list, ls_error *err) {
    const ls_source_request *request = &source->request;
    struct stat info;
    if (source->paths.count == 1 &&
        (!ls_sample_values(request) || stat(source->paths.items[0], &info) ||
         info.st_size > LARGEST_LONE_SAMPLE))
        return 0;
    samples *self;
    bool joined, one_each;
    LS_TRY(start(&self, source, err));
    self->list = *list;
    LS_TRY(find_table(&joined, self, source, err));
    /* With a table, `inputs` and `labels` name its columns. */
    static const ls_data_settings unset;
    if (joined) self->request.settings = &unset;
    int status = open_first(self, source, err);
    /* Reading it as many samples comes upon the same fault. */
    if (status && !joined && !has_class_folders(&list->files)) return 0;
    LS_TRY(status);
    LS_TRY(classify(&one_each, self, source, joined, err));
    if (!one_each || self->forms.layout) return 0;
    if (joined)
        LS_TRY(join(self, source, request->label_files.items[0], err));
    else if (request->label_files.count && source->paths.count > 1)
        return LS_REFUSE(err,
                         "%s: files are never paired with labels by position; give one .csv file "
                         "with a column of file names",
                         request->label_files.items[0]);
    else if (request->wants_labels && !self->forms.has_labels && has_class_folders(&list->files))
        LS_TRY(take_folders(self, source, err));
    adopt_first(self, source);
    return 0;
}

/* ---- A table of paths ---- */

static bool has_array_name(const void *unused, const char *cell) {
    (void)unused;
    return ls_is_array_name(cell);
}

bool ls_lists_arrays(const ls_source_request *request, const char *path) {
    return ls_lists_files(request->job, request->settings, path,
                          (ls_file_test){has_array_name, NULL});
}

int ls_open_listed_samples(ls_pack_source *source, ls_error *err) {
    static const ls_data_settings unset;
    const ls_source_request *request = &source->request;
    const char *path = source->paths.items[0], **paths;
    char *folder;
    samples *self;
    ls_file_table table;
    if (source->paths.count > 1 || request->label_files.count)
        return LS_REFUSE(
            err, "%s: a table of paths comes alone, with its labels in it; join the tables", path);
    LS_TRY(start(&self, source, err));
    ls_label_need need = !request->wants_labels   ? LS_LABELS_IGNORED
                         : request->model.targets ? LS_LABELS_REQUIRED
                                                  : LS_LABELS_OPTIONAL;
    LS_TRY(
        ls_read_file_table(&table,
                           &(ls_file_table_request){
                               request->job, request->settings, path, need, {has_array_name, NULL}},
                           &source->pool, err));
    LS_TRY(LS_PRINT(folder, &source->pool, err, "%s", path));
    folder = dirname(folder);
    LS_TRY(LS_NEW(paths, table.count, &source->pool, err));
    if (table.has_labels) LS_TRY(LS_NEW(self->labels, table.count, &source->pool, err));
    /* Paths start at the table's folder if the first does, and otherwise at the working directory.
     */
    bool beside = !access(ls_path_in(folder, table.rows->name).text, F_OK);
    for (int64_t i = 0; i < table.count; i++) {
        ls_spill_step();
        paths[i] = table.rows[i].name;
        if (beside && *paths[i] != '/')
            LS_TRY(LS_PRINT(paths[i], &source->pool, err, "%s/%s", folder, table.rows[i].name));
        if (table.has_labels) self->labels[i] = table.rows[i].label;
    }
    source->paths = (lockstep_strings){paths, (int)table.count};
    source->labels = table.labels;
    source->label_names = table.label_names;
    source->has_labels = table.has_labels;
    self->request.settings = &unset;
    self->request.wants_labels = false;
    LS_TRY(open_first(self, source, err));
    adopt_first(self, source);
    return 0;
}
