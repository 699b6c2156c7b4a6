/* export.c: lockstep_export, which writes a model as ONNX. */
#include <stdlib.h>
#include <string.h>

#include "base/locale.h"
#include "data/image/framing.h"
#include "data/table/record.h"
#include "export/translate.h"
#include "run/session.h"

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
        ls_onnx_ints shape = {.count = parameter->axes};
        memcpy(shape.items, parameter->shape, sizeof parameter->shape);
        ls_onnx_floats(onnx, parameter->name, values, shape);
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
    if (session->network.input.axes != 2) return 0;
    ls_framing framing = {session->network.input.shape, .resize = session->settings.data.resize,
                          .whole = session->record.whole};
    if (framing.whole) LS_TRY(add_json(onnx, "whole", json_true(), err));
    return add_json(onnx, "resize", json_integer(ls_framing_resize(&framing)), err);
}

static int export(ls_session *session, const char *model, const char *out, ls_error *err) {
    LS_TRY(ls_job_require_alone(session->job, "export", err));
    if (!ls_ends_with(out, ".onnx"))
        return LS_REFUSE(err, "%s: export writes ONNX; give a name that ends in .onnx", out);
    LS_TRY(ls_session_for_model(session, &(lockstep_model_request){.model = model}, false, err));
    ls_onnx *onnx;
    LS_TRY(ls_onnx_begin(&onnx, &session->pool, err));
    LS_TRY(ls_translate(onnx, &session->network, &session->settings,
                        session->record.gaps ? ls_session_fill(session) : (ls_numbers){0},
                        &session->pool, err));
    LS_TRY(add_parameters(onnx, session, err));
    LS_TRY(add_metadata(onnx, session, err));
    LS_TRY(ls_onnx_write(onnx, out, err));
    ls_say(&session->job->voice, LOCKSTEP_INFO, "wrote %s (ONNX opset %d)", out, LS_ONNX_OPSET);
    return 0;
}

int lockstep_export(lockstep_job *job, const char *model, const char *out, lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job};
    int status = export(&session, model, out, err);
    ls_session_close(&session);
    return status;
}
