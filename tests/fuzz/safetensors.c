/* safetensors.c: files of weights: the header, the tensors, a model's metadata, and the index
 * and config beside them. */
#include "model/safetensors.h"

#include <stdio.h>
#include <stdlib.h>

#include "commands/describe.h"
#include "fuzz.h"
#include "model/hub.h"

static int read_all(ls_tensor_file *file, const char *path, ls_error *err) {
    LS_TRY(ls_tensor_file_open(file, path, err));
    for (int i = 0; i < file->tensor_count; i++) {
        float values[64];
        int64_t count = file->tensors[i].count;
        ls_span last = {ls_max(count - LS_COUNT(values), 0), count};
        LS_TRY(ls_tensor_file_read_floats(values, file, &file->tensors[i], last, err));
    }
    return 0;
}

static int read_as_hub_config(ls_tensor_file *file, ls_error *err) {
    ls_classes classes = {0};
    if (rename("input.json", "config.json")) abort();
    LS_TRY(ls_tensor_file_open(file, "shard.safetensors", err));
    return ls_read_hub_config(&classes, file, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char shard[] =
        "\x35\0\0\0\0\0\0\0{\"a\":{\"dtype\":\"F16\",\"shape\":[],\"data_offsets\":[0,2]}}01";
    bool is_index = size > 1 && data[0] == '{' && data[1] == '"';
    if (is_index) fuzz_file("shard.safetensors", (const uint8_t *)shard, sizeof shard - 1);
    const char *path = fuzz_file(is_index ? "input.json" : "input.safetensors", data, size);
    ls_tensor_file file = {0};
    lockstep_answer answer = {0};
    ls_error err = {0};
    fuzz_check(read_all(&file, path, &err), &err);
    ls_tensor_file_close(&file);
    fuzz_check(ls_describe_weights(&answer, path, &err), &err);
    lockstep_answer_free(&answer);
    if (is_index) fuzz_check(read_as_hub_config(&file, &err), &err);
    ls_tensor_file_close(&file);
    return 0;
}
