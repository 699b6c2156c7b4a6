#include "eval/answers.h"

int64_t ls_highest_score(const float *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

int64_t ls_scores_ahead(const float *scores, int64_t count, int64_t label) {
    int64_t ahead = 0;
    for (int64_t i = 0; i < count; i++)
        ahead += i > label ? !(scores[i] < scores[label]) : !(scores[i] <= scores[label]);
    return ahead;
}

/* The highest is taken off first, since a huge score would swallow the logarithm. */
double ls_log_probability(const float *scores, int64_t count, int64_t label) {
    double top = scores[ls_highest_score(scores, count)];
    ls_softmax_sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        ls_softmax_add(&sum, scores[i] - top, exp(scores[i] - top));
    return scores[label] - top - ls_softmax_log(sum);
}

void ls_scores_to_answers(float *scores, int64_t rows, int64_t outputs, ls_answer_kind kind) {
    for (float *row = scores; kind != LS_REAL_VALUES && row < scores + rows * outputs;
         row += outputs) {
        double top = row[ls_highest_score(row, outputs)], sum = 0;
        for (int64_t i = 0; i < outputs; i++)
            sum += row[i] = (float)(kind != LS_ONE_CLASS ? 1 / (1 + exp(-(double)row[i]))
                                    : row[i] - top == 0  ? 1
                                                         : exp(row[i] - top));
        for (int64_t i = 0; kind == LS_ONE_CLASS && i < outputs; i++)
            row[i] = (float)(row[i] / sum);
    }
}
