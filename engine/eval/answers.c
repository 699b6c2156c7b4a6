#include "eval/answers.h"

int64_t ls_highest_score(const float *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

/* The two parts are kept apart, since a huge score would swallow the other. */
typedef struct {
    double top, log_sum;
} softmax;

static softmax softmax_of(const float *scores, int64_t count) {
    double top = scores[ls_highest_score(scores, count)];
    ls_softmax_sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        ls_softmax_add(&sum, scores[i] - top, exp(scores[i] - top));
    return (softmax){top, ls_softmax_log(sum)};
}

static double log_probability(softmax of, float score) {
    return score - of.top - of.log_sum;
}

double ls_log_probability(const float *scores, int64_t count, int64_t label) {
    return log_probability(softmax_of(scores, count), scores[label]);
}

void ls_scores_to_answers(float *scores, int64_t rows, int64_t outputs, ls_loss_kind loss) {
    ls_answer_kind kind = ls_answer_of(loss);
    for (float *row = scores; kind != LS_REAL_VALUES && row < scores + rows * outputs;
         row += outputs) {
        softmax of_row = kind == LS_ONE_CLASS ? softmax_of(row, outputs) : (softmax){0};
        for (int64_t i = 0; i < outputs; i++)
            row[i] = (float)(kind == LS_ONE_CLASS ? exp(log_probability(of_row, row[i]))
                                                  : 1 / (1 + exp(-(double)row[i])));
    }
}
