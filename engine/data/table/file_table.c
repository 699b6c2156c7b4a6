#include "data/table/file_table.h"

#include <string.h>

#include "data/table/columns.h"

static int copy_rows(ls_file_table *table, ls_pack_source *source, ls_pool *pool, ls_error *err) {
    LS_TRY(ls_open_table(source, err));
    *table = (ls_file_table){NULL, source->rows, source->has_labels, source->labels};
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
        .paths = {&request->path, 1}};
    int status = copy_rows(table, &source, pool, err);
    ls_source_close(&source);
    return status;
}

bool ls_lists_photos(lockstep_job *job, const ls_data_settings *settings, const char *path) {
    ls_pack_source source = {{job, settings, .wants_inputs = true, .silent = true},
                             .paths = {&path, 1}};
    ls_csv_table table = {0};
    ls_error unused; /* reading it as a table of numbers comes upon the same fault */
    bool photos = false;
    if (!ls_csv_table_open(&table, &source, &unused))
        ls_inputs_are_photos(&photos, &table, &unused);
    ls_csv_close(&table.csv);
    ls_source_close(&source);
    return photos;
}
