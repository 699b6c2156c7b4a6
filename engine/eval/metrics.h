/* metrics.h: the table of what validation and eval measure.
 *
 * Each is one sum over another. The sums are exact, so that neither depends on the ranks.
 */
#ifndef LS_EVAL_METRICS_H
#define LS_EVAL_METRICS_H

#include <jansson.h>

#include "base/text.h"
#include "kernels/loss.h"

typedef struct {
    const float *scores;
    int64_t outputs;
    ls_loss loss;
    int64_t label;        /* for LS_ONE_CLASS; else: */
    const float *targets; /* of which NaN is one that is ignored */
} ls_scored_sample;

typedef struct {
    double above, below;
} ls_fraction;

typedef struct {
    const char *name;
    /* What a sample adds to each sum: nothing, where the metric does not apply. */
    ls_fraction (*measure)(const ls_scored_sample *sample);
    ls_phrase (*text)(double value);
} ls_metric;

enum { LS_LOSS_METRIC, LS_ACCURACY_METRIC, LS_MOST_METRICS = 12 };
/* Masks also have these for each class, over all pixels. */
enum { LS_DICE_METRIC, LS_IOU_METRIC, LS_CLASS_METRICS };
extern const char *const ls_class_metric_names[LS_CLASS_METRICS];

extern const ls_metric ls_metric_table[];
extern const int ls_metric_count;

typedef struct {
    int64_t samples;
    double values[LS_MOST_METRICS]; /* NaN for one that does not apply */
    int64_t mask_classes;
    double by_class[LS_CLASS_METRICS][LS_MOST_MASK_CLASSES]; /* NaN for a class in neither mask */
} ls_measurement;

/* Over the classes that have one. */
double ls_mean_over_classes(const ls_measurement *measured, int metric);
/* Sets each metric's list in a JSON object. */
void ls_put_class_metrics(json_t *object, const ls_measurement *measured);

#endif
