/* checkpoint.h: writes models and checkpoints, and reads a checkpoint back.
 *
 * A checkpoint is a model with more tensors: the run's state, the peaks that its quanta follow, the
 * optimizer's state, and last a CRC-32 of all before it. So its header never changes in a run.
 */
#ifndef LS_TRAIN_CHECKPOINT_H
#define LS_TRAIN_CHECKPOINT_H

#include "model/metadata.h"
#include "optim/schedule.h"
#include "run/weights.h"

#define LS_CHECKPOINT_NAME "checkpoint.safetensors"
#define LS_PREVIOUS_CHECKPOINT_NAME "checkpoint.previous.safetensors"
#define LS_ASKED_KEY "lockstep.config.asked"
#define LS_RESOLVED_KEY "lockstep.config.resolved"

/* Stored as it is. Fields are 8 bytes each, and new ones go at the end, with 0 as their default. */
typedef struct {
    int64_t step;        /* steps done */
    int64_t closed_step; /* the last at which an epoch was validated and logged */
    int64_t metrics_bytes;
    int64_t updates[LS_TRAINING_PHASES]; /* applied to the parameters that learn from each phase */
    double loss_scale;
    int64_t steps_at_loss_scale;
    double best_loss; /* of the best model on validation, or infinity */
    uint64_t training_fingerprint, validation_fingerprint;
    struct {
        int64_t samples;
        double loss, weight, seconds;
    } epoch; /* sums over this one so far */
    int64_t events_bytes;
    uint64_t training_details, validation_details; /* digests of every label, and of any packing */
    uint64_t onnx_fingerprint;
    double best_badness;  /* its figure for `best_by`, where that is not the loss: see best.c */
    int64_t stale_epochs; /* since the last gain in that, */
    int64_t has_record;   /* which is judged among whole epochs alone: */
    double record;
    ls_plateau plateau;
    uint64_t start_fingerprint; /* of the starting weights */
    uint64_t training_inputs;   /* a digest of them all, where that is known */
} ls_run_state;

typedef struct {
    struct {
        char *bytes;
        int64_t size;
    } model, checkpoint;
} ls_headers;

int ls_headers_make(ls_headers *headers, const ls_runner *runner, const ls_settings *asked,
                    const ls_classes *classes, const ls_data_record *record, ls_pool *pool,
                    ls_error *err);

/* These three are collective. Rank 0 alone touches the files. */
int ls_model_save(uint64_t *digest, ls_runner *runner, const ls_headers *headers,
                  const char *folder, const char *name, ls_error *err);
int ls_checkpoint_save(ls_runner *runner, const ls_headers *headers, const ls_run_state *state,
                       const char *folder, ls_error *err);
int ls_checkpoint_load(ls_runner *runner, const ls_tensor_file *file, ls_error *err);

/* Opens the newest sound checkpoint in `folder`. If there is none at all, `file` stays closed. */
int ls_checkpoint_find(ls_tensor_file *file, const char *folder, lockstep_job *job, ls_error *err);

bool ls_is_checkpoint(const ls_tensor_file *file);
/* `comm` is told of progress, and may be NULL. */
int ls_checkpoint_verify(const ls_tensor_file *file, ls_comm *comm, ls_error *err);
int ls_checkpoint_state(ls_run_state *state, const ls_tensor_file *file, ls_error *err);

#endif
