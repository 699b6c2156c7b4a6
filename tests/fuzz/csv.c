/* csv.c: tables of numbers, names, text and files. After a NUL may come a model's record of one. */
#include <stdlib.h>
#include <string.h>

#include "data/pack/formats.h"
#include "data/table/file_table.h"
#include "data/table/record.h"
#include "fuzz.h"

static void read_as_files(const char *path) {
    static const ls_data_settings settings;
    ls_file_table table;
    ls_pool pool = {0};
    ls_error err = {0};
    ls_file_table_request request = {fuzz_job(), &settings, path, .labels = LS_LABELS_OPTIONAL};
    fuzz_check(ls_read_file_table(&table, &request, &pool, &err), &err);
    ls_pool_free(&pool);
}

/* The record's settings are as good as any. */
static void read_by_record(const char *path, const char *text) {
    ls_table_record record;
    ls_pool pool = {0};
    ls_error err = {0};
    int status = ls_table_record_read(&record, text, &pool, &err);
    fuzz_check(status, &err);
    if (!status) {
        ls_data_settings settings = {.inputs = record.inputs_setting,
                                     .labels = record.labels_setting};
        fuzz_request(path, &settings, (ls_model_hints){.columns = text});
        fuzz_request(path, &settings, (ls_model_hints){.targets = LS_VALUE_TARGETS});
    }
    ls_pool_free(&pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t length = strnlen((const char *)data, size);
    bool has_record = length + 1 < size && data[length + 1] == '{';
    const char *path = fuzz_file("input.csv", data, has_record ? length : size);
    ls_format format;
    ls_error err = {0};
    int status = ls_find_format(&format, path, &err);
    fuzz_check(status, &err);
    if (status || format != LS_CSV)
        return 0; /* others have targets of their own, or are not ours */
    fuzz_source(path);
    read_as_files(path);
    char *record = has_record ? strndup((const char *)data + length + 1, size - length - 1) : NULL;
    if (record) read_by_record(path, record);
    free(record);
    return 0;
}
