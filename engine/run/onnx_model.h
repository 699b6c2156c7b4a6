/* onnx_model.h: a session's model from the file that `onnx` names. Only rank 0 reads that. */
#ifndef LS_RUN_ONNX_MODEL_H
#define LS_RUN_ONNX_MODEL_H

#include "run/session.h"

/* A resumed run has its graph in its checkpoint. */
static inline bool ls_imports_model(const ls_session *session) {
    return session->settings.model.onnx && !session->resumes;
}

/* Collective: refuses what can be refused before the data is opened. */
int ls_onnx_model_open(ls_session *session, ls_error *err);
/* The form of the samples that it takes, if it fixes all their sizes. */
bool ls_onnx_model_form(ls_sample_form *form, const ls_session *session);
bool ls_onnx_model_is_dense(const ls_session *session);
/* Collective: makes the settings' graph for samples of this form, and leaves the starting weights
 * open unless `weights` names others. Without data, it also settles `classes`. For masks, it first
 * raises the form's size to the least that the model takes. */
int ls_onnx_model_import(ls_session *session, ls_sample_form *form, ls_error *err);

int ls_onnx_model_fingerprints(ls_fingerprints *fingerprints, const char *path, ls_error *err);

#endif
