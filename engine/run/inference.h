/* inference.h: the forward pass alone, over a dataset or a batch, and what its scores mean. */
#ifndef LS_RUN_INFERENCE_H
#define LS_RUN_INFERENCE_H

#include "run/runner.h"

/* Leaves `count` rows of scores in the runner's LS_FOR_SCORES. Not collective. */
int ls_infer(ls_runner *runner, const ls_batch *batch, int64_t count, ls_error *err);
int ls_infer_rehearse(ls_runner *runner, ls_error *err);

/* Is given each batch on every rank, after its `mine` samples are scored. It may communicate. */
typedef int ls_score_reader(void *context, ls_runner *runner, const ls_batch *batch, int64_t mine,
                            ls_error *err);

/* Collective. Returns LOCKSTEP_STOPPED if some rank is asked to stop. */
int ls_infer_all(ls_runner *runner, ls_loader *loader, ls_voice *voice, const char *task,
                 ls_score_reader *reader, void *context, ls_error *err);

/* Scores into probabilities, in place. For mse they stay as they are. */
void ls_scores_to_answers(float *scores, int64_t rows, int64_t outputs, ls_loss_kind loss);

typedef struct {
    int64_t samples;
    double loss, accuracy; /* accuracy is NaN for mse, and counts each value for bce */
    /* The caller's, zeroed, or NULL. For each class its samples and then its right answers; and
     * for each class, how often it was taken for each. */
    int64_t *per_class, *confusion;
} ls_evaluation;

/* Collective. The result does not depend on the number of ranks. */
int ls_evaluate(ls_evaluation *evaluation, ls_runner *runner, ls_loader *loader, ls_voice *voice,
                const char *task, ls_error *err);

#endif
