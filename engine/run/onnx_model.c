#include "run/onnx_model.h"

#include <inttypes.h>

#include "import/import.h"

static int open_document(ls_session *session, ls_error *err) {
    ls_document *document = &session->onnx.document;
    LS_TRY(ls_import_open(document, session->settings.model.onnx, &session->job->log, err));
    if (document->moved_statistics && !session->settings.model.weights)
        ls_say(
            &session->job->log, LOCKSTEP_NOTICE,
            "PyTorch's older exporter has moved the running statistics in %s toward its example's; "
            "if the model is pretrained, add its state_dict as weights=FILE.safetensors",
            document->file.path);
    session->onnx.input = ls_import_input(document);
    session->onnx.fingerprints = document->fingerprints;
    const ls_data_settings *data = &session->settings.data;
    return ls_import_find_output(&session->onnx.output, document,
                                 data->patch.count || data->tile.count, &session->job->log);
}

int ls_onnx_model_open(ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : open_document(session, err), err));
    LS_TRY(ls_comm_broadcast(comm, &session->onnx.output, sizeof session->onnx.output, 0, err));
    return ls_comm_broadcast(comm, &session->onnx.input, sizeof session->onnx.input, 0, err);
}

bool ls_onnx_model_form(ls_sample_form *form, const ls_session *session) {
    ls_dims input = session->onnx.input;
    *form = (ls_sample_form){{1, .c = input.at[1]}, input.rank - 2, .stored = LS_U8};
    ls_size size = {{1, 1, 1}};
    for (int k = 0; k < form->axes; k++)
        size.at[LS_SPACE_AXES - form->axes + k] = ls_max(input.at[2 + k], 1);
    ls_set_size(form, size);
    return ls_element_count(input, 1) > 0;
}

bool ls_onnx_model_is_dense(const ls_session *session) {
    return session->onnx.output.rank > 2;
}

/* The exporter may have written any size that it was told is fixed into the graph. */
static int check_input(const ls_session *session, ls_dims given, ls_error *err) {
    ls_dims taken = session->onnx.input;
    bool fits = taken.rank == given.rank;
    char sizes[128] = "N";
    for (int axis = 1; axis < taken.rank; axis++) {
        fits &= !taken.at[axis] || taken.at[axis] == given.at[axis];
        ls_append(sizes, sizeof sizes, ", %s",
                  taken.at[axis] ? ls_phrase_of("%" PRId64, taken.at[axis]).text : "any");
    }
    if (fits) return 0;
    bool can_resize = taken.rank == 4 && given.rank == 4 && taken.at[1] == given.at[1] &&
                      taken.at[2] == taken.at[3];
    ls_phrase remedy = ls_phrase_of("check data.shape and data.layout");
    if (session->settings.data.patch.count && (!taken.at[1] || taken.at[1] == given.at[1]))
        remedy = ls_phrase_of("with dynamic sizes, or give patch those that it takes");
    else if (session->settings.data.image_size)
        remedy = ls_phrase_of("remove image_size");
    else if (can_resize)
        remedy = ls_phrase_of("for photos and uint8 images, set image_size=%" PRId64, taken.at[2]);
    return LS_REFUSE(err,
                     "%s takes samples of [%s], and the data gives %s; export it with an example "
                     "of the data's shape, or %s",
                     session->settings.model.onnx, sizes, ls_dims_text(given).text, remedy.text);
}

/* An axis that the file fixes keeps its size while the others are rounded. */
static bool answers_each_pixel(void *context, const ls_sample_form *form) {
    ls_session *session = context;
    ls_dims input = ls_input_dims(form), fixed = session->onnx.input, scores;
    for (int axis = 2; axis < input.rank; axis++)
        if (fixed.at[axis]) input.at[axis] = fixed.at[axis];
    return ls_import_scores(&scores, &session->onnx.document, input) &&
           ls_same_but_for_channels(scores, input);
}

static int import(ls_imported *imported, ls_session *session, ls_sample_form *form, ls_error *err) {
    ls_document *document = &session->onnx.document;
    if (form->stored == LS_I32)
        return LS_REFUSE(
            err, "%s takes real numbers, and the data holds tokens; write a text model as layers",
            document->file.path);
    LS_TRY(check_input(session, ls_input_dims(form), err));
    bool dense = ls_onnx_model_is_dense(session);
    /* If it takes no size near this one, importing it will say why. */
    if (dense) (void)ls_round_size(form, (ls_size){0}, answers_each_pixel, session);
    LS_TRY((dense ? ls_import_for_tiles : ls_import_graph)(imported, document, ls_input_dims(form),
                                                           &session->pool));
    return session->settings.model.weights ? 0 : ls_import_weights(&session->weights, document);
}

int ls_onnx_model_import(ls_session *session, ls_sample_form *form, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_model_settings *model = &session->settings.model;
    ls_imported imported = {0};
    int status = ls_comm_rank(comm) ? 0 : import(&imported, session, form, err);
    ls_document_close(&session->onnx.document);
    LS_TRY(ls_comm_agree(comm, status, err));
    LS_TRY(ls_comm_broadcast(comm, &imported.scores, sizeof imported.scores, 0, err));
    ls_size size = ls_size_of(form);
    LS_TRY(ls_comm_broadcast(comm, &size, sizeof size, 0, err));
    ls_set_size(form, size);
    if (!model->classes) model->classes = ls_max(imported.scores.at[1], 1);
    model->graph.text = imported.graph;
    model->graph.path = model->onnx;
    return ls_comm_share_text(comm, &model->graph.text, &session->pool, err);
}

int ls_onnx_model_fingerprints(ls_fingerprints *fingerprints, const char *path, ls_error *err) {
    ls_document document;
    int status = ls_document_open(&document, path, err);
    *fingerprints = document.fingerprints;
    ls_document_close(&document);
    return status;
}
