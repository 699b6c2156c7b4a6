/* onnx.c: an ONNX file. One that is imported must give its weights, and go through every pass. */
#include <string.h>

#include "fuzz.h"
#include "import/import.h"

static int read_last_values(const ls_tensor_file *file, ls_error *err) {
    for (int i = 0; i < file->tensor_count; i++) {
        const ls_stored_tensor *tensor = &file->tensors[i];
        ls_span last = {tensor->count - 1, tensor->count};
        LS_TRY(ls_tensor_file_read_floats(&(float){0}, file, tensor, last, err));
    }
    return 0;
}

static int import(ls_document *document, ls_tensor_file *weights, const char *path, ls_error *err) {
    ls_imported imported;
    LS_TRY(ls_import_open(document, path, NULL, err));
    ls_dims input = ls_import_input(document);
    for (int axis = 1; axis < input.rank; axis++)
        input.at[axis] += input.at[axis] ? 0 : 8;
    LS_TRY(ls_import_graph(&imported, document, input, &document->pool));
    LS_TRY(ls_import_weights(weights, document));
    LS_TRY(read_last_values(weights, err));
    return fuzz_compile(imported.graph, strlen(imported.graph), &document->pool, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ls_document document;
    ls_tensor_file weights = {0};
    ls_error err = {0};
    int status = import(&document, &weights, fuzz_file("input.onnx", data, size), &err);
    if (status != LOCKSTEP_NO_FIT) fuzz_check(status, &err);
    ls_tensor_file_close(&weights);
    ls_document_close(&document);
    return 0;
}
