#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "data/pack/array_file.h"

const char *fuzz_file(const char *name, const uint8_t *data, size_t size) {
    FILE *file = fopen(name, "wbe");
    if (!file || (size && fwrite(data, size, 1, file) != 1) || fclose(file)) abort();
    return name;
}

void fuzz_check(int status, const ls_error *err) {
    if (!status || (status == LOCKSTEP_BAD_INPUT && err->status == status && *err->message)) return;
    fprintf(stderr, "status %d: %s\n", status, err->message);
    abort();
}

static void check_field(ls_field field, const ls_row_form *form) {
    if (ls_is_number(form->element) && field.size != ls_row_bytes(form)) abort();
    static uint8_t copy[4096];
    for (int64_t i = 0; i < field.size; i++)
        ((volatile uint8_t *)copy)[i % LS_SIZEOF(copy)] = ((const uint8_t *)field.bytes)[i];
}

static int read_all(ls_pack_source *source, const ls_source_request *request, ls_error *err) {
    LS_TRY(ls_source_open(source, request, err));
    for (int64_t row = 0; row < ls_min(source->rows, 1000); row++) {
        ls_record record = {0};
        LS_TRY(source->next(&record, source, err));
        if (request->wants_inputs) check_field(record.input, &source->inputs);
        if (source->has_labels) check_field(record.label, &source->labels);
    }
    return 0;
}

lockstep_job *fuzz_job(void) {
    static lockstep_job *job;
    ls_error err;
    if (!job && lockstep_job_open(&job, &(lockstep_job_options){.no_watchdog = true}, &err))
        abort();
    return job;
}

static void try_request(const char *path, ls_source_request request) {
    ls_pack_source source;
    ls_error err = {0};
    request.names = (lockstep_strings){&path, 1};
    request.wants_labels = true;
    fuzz_check(read_all(&source, &request, &err), &err);
    ls_source_close(&source);
}

void fuzz_request(const char *path, const ls_data_settings *settings, ls_model_hints model) {
    try_request(path,
                (ls_source_request){fuzz_job(), settings, .wants_inputs = true, .model = model});
}

static int read_as_one(ls_array_file *file, const char *path, const ls_data_settings *settings,
                       ls_error *err) {
    ls_source_request request = {fuzz_job(), settings, .wants_inputs = true, .wants_labels = true};
    ls_record record;
    LS_TRY(ls_array_file_open(file, path, &request, true, err));
    LS_TRY(ls_array_file_start(file, err));
    LS_TRY(ls_array_file_next(&record, file, err));
    check_field(record.input, &file->input_form);
    if (file->has_labels) check_field(record.label, &file->label_form);
    return 0;
}

void fuzz_source(const char *path) {
    static const ls_data_settings settings;
    ls_array_file file = {0};
    ls_error err = {0};
    fuzz_request(path, &settings, (ls_model_hints){0});
    try_request(path, (ls_source_request){fuzz_job(), &settings, .samples = 3});
    fuzz_check(read_as_one(&file, path, &settings, &err), &err);
    ls_array_file_close(&file);
}
