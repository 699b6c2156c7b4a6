/* session.h: all that a command sets up before it runs a network, in the order it is set up.
 *
 * Each function is collective. A zeroed session with its `job` set is ready; close it whatever
 * fails. It holds pointers to itself, and so cannot be moved.
 */
#ifndef LS_RUN_SESSION_H
#define LS_RUN_SESSION_H

#include "import/document.h"
#include "model/metadata.h"
#include "plan/explain.h"
#include "run/runner.h"

typedef struct {
    lockstep_job *job;
    ls_pool pool;
    ls_settings settings; /* each `auto` is replaced as it is resolved */
    bool only_planning, resumes;
    ls_tensor_file weights; /* to start from; open on rank 0 only */
    bool has_parent;        /* those are a Lockstep model or checkpoint, which says this: */
    ls_metadata parent;
    struct {
        ls_document document;         /* open on rank 0, until it is imported */
        ls_dims input, output;        /* with 0 for an axis of any size */
        ls_fingerprints fingerprints; /* on rank 0 */
    } onnx;

    ls_dataset *training, *inference; /* the second is NULL for `validation_split` */
    ls_classes classes;
    const char *columns; /* from the facts of the training data */
    ls_data_record record;
    ls_spread units; /* that other data must be in; empty if any will do */
    ls_network network;

    /* From before the data was opened, or 0 if there is none to open. */
    int64_t earlier_peak, bare_bytes;
    bool opening_checked;

    ls_machine machine;
    ls_problem problem;
    const char *cap_origins[LS_SIDES];
    ls_finding finding;
    ls_plan plan;

    ls_runner runner;
    ls_loader *training_loader, *inference_loader;
} ls_session;

/* ---- Data and network (sources.c, model.c): one of these two ---- */

/* From the settings. For a plan, `shape` and `classes` may stand in for the data. */
int ls_session_for_training(ls_session *session, bool only_planning, ls_error *err);
/* From a model, with `files` or, for samples in memory, none. */
int ls_session_for_model(ls_session *session, const lockstep_model_request *request,
                         bool needs_targets, ls_error *err);

/* Opens `weights` on rank 0, or takes those of `onnx`, and fits them to the network. */
int ls_session_open_weights(ls_session *session, ls_error *err);

/* ---- Scaling (scaling.c) ---- */

/* Resolves `mean` and `std`, and refuses data that is in other units than it should be. */
int ls_session_normalize(ls_session *session, ls_error *err);
/* What a missing input becomes. Not collective. */
ls_numbers ls_session_fill(const ls_session *session);

/* ---- Memory (session.c) ---- */

/* `ranks` and `gpu` are what to imagine, or 0 and NULL. Not fitting is no error. */
int ls_session_plan(ls_session *session, int ranks, const char *gpu, ls_error *err);
/* Warns of data that is laid out badly. */
void ls_session_advise(const ls_session *session);
ls_explanation ls_session_explanation(const ls_session *session);

/* Plans, takes all the memory, rehearses, and plans again until a rehearsal passes. The weights are
 * then still to be loaded. */
int ls_session_start(ls_session *session, const ls_choices *earlier, ls_error *err);
void ls_session_close(ls_session *session);

#endif
