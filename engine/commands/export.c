/* export.c: lockstep_export, which writes a model as ONNX, or a checkpoint as a plain model. */
#include <stdlib.h>
#include <string.h>

#include "base/locale.h"
#include "commands/export_file.h"
#include "data/image/framing.h"
#include "data/output.h"
#include "data/table/record.h"
#include "model/to_onnx.h"
#include "run/session.h"
#include "train/checkpoint.h"

/* A model's file already has the shapes and order that ONNX wants. */
static int add_parameters(ls_onnx *onnx, ls_session *session, ls_error *err) {
    const ls_network *network = &session->network;
    if (4 * network->elements > LS_ONNX_MOST_WEIGHT_BYTES)
        return LS_REFUSE(err,
                         "%s has %s of weights, and one ONNX file holds under 2 GiB; load its "
                         "tensors into PyTorch instead",
                         session->weights.path, ls_bytes_text(4 * network->elements).text);
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        float *values;
        LS_TRY(LS_NEW(values, parameter->count, &session->pool, err));
        LS_TRY(ls_tensor_file_read_floats(values, &session->weights,
                                          ls_tensor_file_find(&session->weights, parameter->name),
                                          (ls_span){0, parameter->count}, err));
        ls_onnx_floats(onnx, parameter->name, values, parameter->shape);
    }
    return 0;
}

/* Takes over `value`. */
static int add_json(ls_onnx *onnx, const char *key, json_t *value, ls_error *err) {
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    int status = text ? 0 : LS_FAIL(err, "no memory left for the model's metadata");
    if (text) ls_onnx_metadata(onnx, key, text);
    free(text);
    json_decref(value);
    return status;
}

static int add_columns(ls_onnx *onnx, ls_session *session, ls_error *err) {
    ls_table_record table;
    LS_TRY(ls_table_record_read(&table, session->columns, &session->pool, err));
    if (table.width)
        LS_TRY(add_json(onnx, "divisor", json_integer(table.pixels == LS_ON ? 255 : 1), err));
    if (!table.names) return 0;
    json_t *names = json_array();
    for (int64_t i = 0; i < table.inputs.count; i++)
        json_array_append_new(names, json_string(table.names[table.inputs.items[i]]));
    return add_json(onnx, "columns", names, err);
}

static int add_metadata(ls_onnx *onnx, ls_session *session, ls_error *err) {
    LS_TRY(add_columns(onnx, session, err));
    if (session->classes.count)
        LS_TRY(add_json(onnx, "classes", ls_class_names_json(&session->classes), err));
    if (session->network.input.axes != 2 || session->network.input.masked) return 0;
    ls_framing framing = {session->network.input.shape, .resize = session->settings.data.resize,
                          .whole = session->record.whole};
    if (framing.whole) LS_TRY(add_json(onnx, "whole", json_true(), err));
    return add_json(onnx, "resize", json_integer(ls_framing_resize(&framing)), err);
}

static int write_bytes(void *out, const void *bytes, int64_t size, ls_error *err) {
    return ls_model_file_write(out, bytes, size, err);
}

static int write_onnx(ls_model_file *out, ls_session *session, ls_error *err) {
    ls_onnx *onnx;
    LS_TRY(ls_onnx_begin(&onnx, &session->pool, err));
    LS_TRY(ls_network_to_onnx(onnx, &session->network, &session->settings,
                              session->record.gaps ? ls_session_fill(session) : (ls_numbers){0},
                              &session->pool, err));
    LS_TRY(add_parameters(onnx, session, err));
    LS_TRY(add_metadata(onnx, session, err));
    return ls_onnx_write(onnx, write_bytes, out, err);
}

static int copy_tensor(ls_model_file *out, const ls_tensor_file *file,
                       const ls_parameter *parameter, ls_error *err) {
    const ls_stored_tensor *tensor = ls_tensor_file_find(file, parameter->name);
    float piece[16 * LS_KIB];
    for (int64_t first = 0; first < parameter->count; first += LS_COUNT(piece)) {
        ls_span span = {first, ls_min(parameter->count, first + LS_COUNT(piece))};
        LS_TRY(ls_tensor_file_read_floats(piece, file, tensor, span, err));
        LS_TRY(ls_model_file_write(out, piece, 4 * (span.end - first), err));
    }
    return 0;
}

/* The bytes that the run would have written, had it ended at its checkpoint. */
static int write_plain_model(ls_model_file *out, ls_session *session, ls_error *err) {
    const ls_network *network = &session->network;
    json_t *metadata = json_copy(json_object_get(session->weights.header, "__metadata__"));
    (void)json_object_del(metadata, LS_ASKED_KEY);
    (void)json_object_del(metadata, LS_RESOLVED_KEY);
    ls_header header = ls_header_begin(metadata);
    ls_weights_declare(&header, network);
    char *bytes;
    int64_t size;
    LS_TRY(ls_header_finish(&bytes, &size, &header, &session->pool, err));
    LS_TRY(ls_model_file_write(out, bytes, size, err));
    for (int i = 0; i < network->parameter_count; i++)
        LS_TRY(copy_tensor(out, &session->weights, &network->parameters[i], err));
    return 0;
}

static int export(ls_session *session, const char *model, const char *out, ls_error *err) {
    LS_TRY(ls_job_require_alone(session->job, "export", err));
    LS_TRY(ls_session_for_model(session, &(lockstep_model_request){.model = model}, false, err));
    bool checkpoint = ls_is_checkpoint(&session->weights);
    bool plain = ls_ends_with(out, ".safetensors");
    if (plain ? !checkpoint : !ls_ends_with(out, ".onnx") && !ls_is_stream(out))
        return LS_REFUSE(err,
                         "%s: export writes ONNX; give a name that ends in .onnx, or to make a "
                         "checkpoint into a plain model, in .safetensors",
                         out);
    LS_TRY(ls_spare_inputs(out, (lockstep_strings){&model, 1}, err));
    if (checkpoint) LS_TRY(ls_checkpoint_verify(&session->weights, session->job->comm, err));
    ls_model_file file = {0};
    int status = ls_model_file_open(&file, session->job, out, err);
    if (!status) status = (plain ? write_plain_model : write_onnx)(&file, session, err);
    LS_TRY(ls_model_file_close(&file, status, err));
    ls_say(&session->job->log, LOCKSTEP_INFO, "wrote %s%s", out,
           plain ? "" : ls_phrase_of(" (ONNX opset %d)", LS_ONNX_OPSET).text);
    return 0;
}

int lockstep_export(lockstep_job *job, const char *model, const char *out, lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job};
    int status = export(&session, model, out, err);
    ls_session_close(&session);
    return status;
}
