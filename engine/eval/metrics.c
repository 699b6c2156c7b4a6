#include "eval/metrics.h"

#include "base/arithmetic.h"
#include "eval/answers.h"

static ls_fraction loss(const ls_scored_sample *sample) {
    if (!sample->targets)
        return (ls_fraction){-ls_log_probability(sample->scores, sample->outputs, sample->label),
                             1};
    ls_fraction sum = {0};
    for (int64_t i = 0; i < sample->outputs; i++) {
        sum.above += ls_score_loss(sample->loss, sample->scores[i], sample->targets[i]);
        sum.below += !isnan(sample->targets[i]);
    }
    return (ls_fraction){sum.above / (double)sample->outputs, sum.below / (double)sample->outputs};
}

/* Of yes and no, each one counts. */
static ls_fraction accuracy(const ls_scored_sample *sample) {
    if (!sample->targets)
        return (ls_fraction){ls_highest_score(sample->scores, sample->outputs) == sample->label, 1};
    ls_fraction sum = {0};
    for (int64_t i = 0; ls_answer_of(sample->loss) == LS_YES_OR_NO && i < sample->outputs; i++) {
        if (isnan(sample->targets[i])) continue;
        sum.above += (sample->scores[i] > 0) == (sample->targets[i] > 0.5F);
        sum.below++;
    }
    return sum;
}

static ls_phrase share_text(double share) {
    return ls_phrase_of("%.4f", share);
}

const ls_metric ls_metric_table[] = {
    [LS_LOSS_METRIC] = {"loss", loss, ls_loss_text},
    {"accuracy", accuracy, share_text},
};

const int ls_metric_count = LS_COUNT(ls_metric_table);
_Static_assert(LS_COUNT(ls_metric_table) <= LS_MOST_METRICS, "a measurement has too little room");
