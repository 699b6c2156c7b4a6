#include "commands/describe.h"

#include <inttypes.h>

#include "base/answer.h"
#include "train/checkpoint.h"

enum { MOST_CLASSES_SHOWN = 20 };

static json_t *describe_numbers(FILE *out, const char *title, ls_numbers numbers, bool whole) {
    json_t *list = json_array();
    (void)fprintf(out, "%-10s [", title);
    for (int i = 0; i < numbers.count; i++) {
        double number = numbers.items[i];
        (void)fprintf(out, "%s%g", i ? ", " : "", number);
        json_array_append_new(list, whole ? json_integer((json_int_t)number) : json_real(number));
    }
    (void)fputs("]\n", out);
    return list;
}

static void describe_record(ls_reply *reply, const ls_metadata *metadata) {
    const ls_data_record *record = &metadata->record;
    if (!record->known) return;
    json_object_set_new(reply->json, "masks", json_boolean(record->masks.used));
    if (record->masks.used) {
        (void)fprintf(reply->text, "%-10s one for each pixel, of samples of any size\n", "answers");
    } else if (metadata->settings.data.shape.count == 3) {
        (void)fprintf(reply->text, "%-10s %s\n", "images",
                      record->whole ? "are shown whole" : "are resized, and their centre cropped");
        json_object_set_new(reply->json, "whole", json_boolean(record->whole));
    }
    if (record->split.share == 0) return;
    (void)fprintf(reply->text, "%-10s validation_split=%g seed=%" PRId64 "\n", "held out",
                  record->split.share, record->split.seed);
    json_object_set_new(reply->json, "validation_split", json_real(record->split.share));
}

static int describe_model(ls_reply *reply, ls_tensor_file *file, ls_error *err) {
    ls_metadata metadata;
    LS_TRY(ls_metadata_read(&metadata, file, file->path, NULL, &file->pool, err));
    const ls_settings *settings = &metadata.settings;
    const char *preset = settings->model.preset;
    (void)fprintf(reply->text, "%-10s %s\n", "model",
                  preset                   ? preset
                  : settings->model.layers ? "its own layers"
                                           : "its own graph");
    json_object_set_new(reply->json, "preset", preset ? json_string(preset) : json_null());
    json_object_set_new(reply->json, "shape",
                        describe_numbers(reply->text, "shape", settings->data.shape, true));
    json_object_set_new(reply->json, "mean",
                        describe_numbers(reply->text, "mean", settings->data.mean, false));
    json_object_set_new(reply->json, "std",
                        describe_numbers(reply->text, "std", settings->data.std, false));
    describe_record(reply, &metadata);

    json_t *names = metadata.classes.names ? json_array() : json_null();
    (void)fprintf(reply->text, "%-10s %" PRId64, metadata.classes.count ? "classes" : "outputs",
                  settings->model.classes);
    for (int64_t i = 0; metadata.classes.names && i < metadata.classes.count; i++) {
        json_array_append_new(names, json_string(metadata.classes.names[i]));
        if (i <= MOST_CLASSES_SHOWN)
            (void)fprintf(reply->text, "%s%s", i ? ", " : ": ",
                          i < MOST_CLASSES_SHOWN ? metadata.classes.names[i] : "...");
    }
    (void)fputs("\n", reply->text);
    json_object_set_new(reply->json, "classes", json_integer(settings->model.classes));
    json_object_set_new(reply->json, "class_names", names);
    return 0;
}

static int describe_checkpoint(ls_reply *reply, const ls_tensor_file *file, ls_error *err) {
    ls_run_state state;
    LS_TRY(ls_checkpoint_verify(file, NULL, err));
    LS_TRY(ls_checkpoint_state(&state, file, err));
    (void)fprintf(reply->text, "%-10s %" PRId64 "\n%-10s sound\n", "step", state.step, "checksum");
    json_object_set_new(reply->json, "step", json_integer(state.step));
    return 0;
}

json_t *ls_tensor_json(const ls_stored_tensor *tensor) {
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->axes; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis]));
    return json_pack("{ss so}", "dtype", tensor->dtype, "shape", shape);
}

void ls_describe_tensor(FILE *out, const ls_stored_tensor *tensor, const char *remark) {
    (void)fprintf(out, "  %-44s %-4s %s%s\n", tensor->name, tensor->dtype,
                  ls_shape_text(tensor->shape, tensor->axes).text, remark);
}

static void describe_tensors(ls_reply *reply, const ls_tensor_file *file) {
    json_t *tensors = json_object();
    (void)fprintf(reply->text, "%-10s %d, in %s\n", "tensors", file->tensor_count,
                  ls_bytes_text(file->size).text);
    for (int i = 0; i < file->tensor_count; i++) {
        json_object_set_new(tensors, file->tensors[i].name, ls_tensor_json(&file->tensors[i]));
        ls_describe_tensor(reply->text, &file->tensors[i], "");
    }
    json_object_set_new(reply->json, "tensors", tensors);
}

static int describe(ls_reply *reply, ls_tensor_file *file, ls_error *err) {
    const char *kind = !ls_has_metadata(file)   ? "weights"
                       : ls_is_checkpoint(file) ? "checkpoint"
                                                : "model";
    json_object_set_new(reply->json, "kind", json_string(kind));
    if (ls_has_metadata(file)) {
        (void)fprintf(reply->text, "%s: a Lockstep %s\n", file->path, kind);
        LS_TRY(describe_model(reply, file, err));
        if (ls_is_checkpoint(file)) LS_TRY(describe_checkpoint(reply, file, err));
    } else {
        (void)fprintf(reply->text, "%s: weights, to start from with weights=\n", file->path);
    }
    describe_tensors(reply, file);
    return 0;
}

int ls_describe_weights(lockstep_answer *answer, const char *path, ls_error *err) {
    ls_tensor_file file = {0};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) status = ls_tensor_file_open(&file, path, err);
    if (!status) status = describe(&reply, &file, err);
    ls_tensor_file_close(&file);
    return ls_reply_close(&reply, status, err);
}
