#include "eval/metrics.h"

#include "base/arithmetic.h"
#include "eval/answers.h"
#include "kernels/pixel_loss.h"

static ls_fraction loss(const ls_scored_sample *sample) {
    if (sample->loss.terms == 1U << LS_CROSS_ENTROPY)
        return (ls_fraction){-ls_log_probability(sample->scores, sample->outputs, sample->label),
                             1};
    int32_t label = (int32_t)sample->label;
    ls_scored_pixels one = {sample->loss, .channels = sample->outputs, .dtype = LS_F32,
                            .scores = sample->scores,
                            .targets = sample->targets ? (const void *)sample->targets : &label};
    ls_loss_sums sums = {0};
    ls_pixel_loss(&sums, &one, 0, NULL);
    double terms = sample->targets ? (double)sample->outputs : 1;
    return (ls_fraction){sums.loss / terms, sums.weight / terms};
}

/* Of yes and no, each one counts. */
static ls_fraction accuracy(const ls_scored_sample *sample) {
    if (!sample->targets)
        return (ls_fraction){ls_highest_score(sample->scores, sample->outputs) == sample->label, 1};
    ls_fraction sum = {0};
    for (int64_t i = 0; sample->loss.answer == LS_YES_OR_NO && i < sample->outputs; i++) {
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
    [LS_ACCURACY_METRIC] = {"accuracy", accuracy, share_text},
};

const int ls_metric_count = LS_COUNT(ls_metric_table);
_Static_assert(LS_COUNT(ls_metric_table) <= LS_MOST_METRICS, "a measurement has too little room");

const char *const ls_class_metric_names[LS_CLASS_METRICS] = {"dice", "iou"};

double ls_mean_over_classes(const ls_measurement *measured, int metric) {
    ls_fraction mean = {0};
    for (int64_t c = 0; c < measured->mask_classes; c++) {
        double value = measured->by_class[metric][c];
        if (!isnan(value)) mean = (ls_fraction){mean.above + value, mean.below + 1};
    }
    return mean.above / mean.below;
}

void ls_put_class_metrics(json_t *object, const ls_measurement *measured) {
    for (int metric = 0; measured->mask_classes && metric < LS_CLASS_METRICS; metric++) {
        json_t *list = json_array();
        for (int64_t c = 0; c < measured->mask_classes; c++) {
            double value = measured->by_class[metric][c];
            json_array_append_new(list, isnan(value) ? json_null() : json_real(value));
        }
        json_object_set_new(object, ls_class_metric_names[metric], list);
    }
}
