#include "data/table/file_table.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "data/pack/formats.h"
#include "data/table/guess.h"

static int copy_rows(ls_file_table *table, ls_pack_source *source, ls_pool *pool, ls_error *err) {
    LS_TRY(ls_open_table(source, err));
    *table = (ls_file_table){NULL, source->rows, source->has_labels, source->labels,
                             source->label_names};
    if (ls_row_elements(&table->labels) == 1) table->labels.rank = 0;
    LS_TRY(LS_NEW(table->rows, table->count, pool, err));
    for (ls_file_row *row = table->rows; row < table->rows + table->count; row++) {
        ls_record record;
        char *label;
        LS_TRY(source->next(&record, source, err));
        /* The label comes first, so that it is aligned. */
        LS_TRY(LS_NEW(label, record.label.size + record.input.size, pool, err));
        if (table->has_labels)
            row->label = memcpy(label, record.label.bytes, (size_t)record.label.size);
        row->name =
            memcpy(label + record.label.size, record.input.bytes, (size_t)record.input.size);
        row->line = source->line;
        LS_TRY(ls_pack_attend(source->request.job, err));
    }
    return 0;
}

int ls_read_file_table(ls_file_table *table, const ls_file_table_request *request, ls_pool *pool,
                       ls_error *err) {
    ls_pack_source source = {
        {request->job, request->settings, .wants_inputs = true,
         .wants_labels = request->labels != LS_LABELS_IGNORED, .wants_names = true,
         .files = request->files,
         .model.targets = request->labels == LS_LABELS_REQUIRED ? LS_CLASS_TARGETS : LS_NO_TARGETS},
        .pool.spills = true,
        .paths = {&request->path, 1}};
    int status = copy_rows(table, &source, pool, err);
    ls_source_close(&source);
    return status;
}

/* Reading the table in earnest comes upon the same faults, and names them. */
static bool glance(bool (*test)(const ls_columns *), const ls_source_request *request,
                   const char *path) {
    ls_pack_source source = {*request, .pool.spills = true, .paths = {&path, 1}};
    ls_csv_table table = {0};
    ls_columns columns;
    ls_format format;
    ls_error unused;
    source.request.silent = source.request.wants_inputs = true;
    bool passes = !ls_find_format(&format, path, &unused) && format == LS_CSV &&
                  !ls_csv_table_open(&table, &source, &unused) &&
                  !ls_glance_at_columns(&columns, &table, &unused) && test(&columns);
    ls_csv_close(&table.csv);
    ls_source_close(&source);
    return passes;
}

/* Most tables have nothing like a suffix near their start, and need not be parsed for one. */
static bool may_have_suffixes(const char *path) {
    char start[16 * LS_KIB];
    int64_t size = 0;
    ls_byte_stream stream = {0};
    ls_error unused;
    struct stat info;
    bool read = !stat(path, &info) && S_ISREG(info.st_mode) &&
                !ls_stream_open(&stream, path, &unused) &&
                !ls_stream_read(&size, start, sizeof start, &stream, &unused);
    ls_stream_close(&stream);
    for (int64_t i = 1; read && i < size; i++)
        if (start[i - 1] == '.' && isalpha((unsigned char)start[i])) return true;
    return false;
}

bool ls_lists_files(lockstep_job *job, const ls_data_settings *settings, const char *path,
                    ls_file_test files) {
    return may_have_suffixes(path) &&
           glance(ls_inputs_are_files, &(ls_source_request){job, settings, .files = files}, path);
}

bool ls_lists_photos(lockstep_job *job, const ls_data_settings *settings, const char *path) {
    return ls_lists_files(job, settings, path, (ls_file_test){0});
}

bool ls_names_files(lockstep_job *job, const ls_data_settings *settings, const char *path,
                    ls_file_test files) {
    return glance(ls_has_file_names,
                  &(ls_source_request){job, settings, .wants_names = true, .files = files}, path);
}
