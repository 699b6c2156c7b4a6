/* metrics.h: the table of what validation and eval measure.
 *
 * Each is one sum over another. The sums are exact, so that neither depends on the ranks.
 */
#ifndef LS_EVAL_METRICS_H
#define LS_EVAL_METRICS_H

#include "base/text.h"
#include "kernels/loss.h"

typedef struct {
    const float *scores;
    int64_t outputs;
    ls_loss_kind loss;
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

enum { LS_LOSS_METRIC, LS_MOST_METRICS = 12 };

extern const ls_metric ls_metric_table[];
extern const int ls_metric_count;

typedef struct {
    int64_t samples;
    double values[LS_MOST_METRICS]; /* NaN for one that does not apply */
} ls_measurement;

#endif
