/* answers.h: what a model's scores mean. */
#ifndef LS_EVAL_ANSWERS_H
#define LS_EVAL_ANSWERS_H

#include <stdint.h>

#include "kernels/loss.h"

/* The first of equals, as in PyTorch. */
int64_t ls_highest_score(const float *scores, int64_t count);
/* How many are higher than the label's. Of equals the later count, as in scikit-learn. */
int64_t ls_scores_ahead(const float *scores, int64_t count, int64_t label);
double ls_log_probability(const float *scores, int64_t count, int64_t label);
/* Scores into probabilities, in place. Real values stay as they are. */
void ls_scores_to_answers(float *scores, int64_t rows, int64_t outputs, ls_answer_kind kind);

#endif
