/* evaluate.h: measures a model on a session's data for inference. */
#ifndef LS_EVAL_EVALUATE_H
#define LS_EVAL_EVALUATE_H

#include "eval/metrics.h"
#include "eval/mistakes.h"
#include "eval/ranking.h"

typedef struct ls_previews ls_previews;

/* It has what the last call of ls_evaluate found, and cannot be moved. */
typedef struct {
    ls_session *session;
    ls_evaluation_room room; /* which says what there is of the following */
    ls_measurement measured;
    ls_scoreboard board;
    ls_ranking ranking;
    int64_t *confusion; /* for each class, how often it was taken for each */
    ls_mistakes mistakes;
    ls_previews *previews; /* for masks in training */
} ls_evaluation;

/* Collective, for a session that has started. Close it even if this fails. */
int ls_evaluation_open(ls_evaluation *evaluation, ls_session *session, ls_error *err);
void ls_evaluation_close(ls_evaluation *evaluation);

/* Whether some metrics are those of the board's positive class. */
static inline bool ls_has_positive_class(const ls_session *session) {
    return session->classes.count == 2;
}

/* Collective. It allocates nothing, and its result does not depend on the number of ranks. */
int ls_evaluate(ls_evaluation *evaluation, const char *task, ls_error *err);

#endif
