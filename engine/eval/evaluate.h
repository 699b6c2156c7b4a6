/* evaluate.h: measures a model on a dataset. */
#ifndef LS_EVAL_EVALUATE_H
#define LS_EVAL_EVALUATE_H

#include "eval/metrics.h"
#include "run/runner.h"

typedef struct ls_previews ls_previews;

typedef struct {
    ls_measurement measured;
    /* The caller's, zeroed, or NULL. For each class its samples and then its right answers; and
     * for each class, how often it was taken for each. */
    int64_t *per_class, *confusion;
    ls_previews *previews; /* the caller's, or NULL: for masks, in place of those two */
} ls_evaluation;

static inline double ls_loss_of(const ls_evaluation *evaluation) {
    return evaluation->measured.values[LS_LOSS_METRIC];
}

/* Collective. The result does not depend on the number of ranks. */
int ls_evaluate(ls_evaluation *evaluation, ls_runner *runner, ls_loader *loader, ls_log *log,
                const char *task, ls_error *err);

#endif
