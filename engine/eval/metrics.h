/* metrics.h: the table of what validation and eval measure, as scikit-learn defines it. */
#ifndef LS_EVAL_METRICS_H
#define LS_EVAL_METRICS_H

#include <jansson.h>

#include "config/settings.h"
#include "eval/scoreboard.h"

typedef struct {
    /* One of these is set. The second gives NaN for an output that is left out of the mean. */
    double (*of_all)(const ls_scoreboard *board);
    double (*of_output)(const ls_scoreboard *board, int64_t output);
    bool is_error;       /* in the targets' units, and better if lower */
    bool is_of_positive; /* of two classes, it takes the positive one alone */
} ls_metric;

extern const ls_metric ls_metric_table[LS_METRICS];

/* Those from here on are given for each class. */
enum { LS_FIRST_MASK_METRIC = LS_DICE_METRIC, LS_MASK_METRICS = LS_METRICS - LS_FIRST_MASK_METRIC };

typedef struct {
    int64_t samples;
    uint32_t metrics;          /* a bit for each that applies */
    double values[LS_METRICS]; /* NaN for the others, and for one that the data leaves undefined */
    int64_t mask_classes;
    double by_class[LS_MASK_METRICS][LS_MOST_MASK_CLASSES]; /* NaN for a class in neither mask */
} ls_measurement;

static inline double ls_loss_of(const ls_measurement *measured) {
    return measured->values[LS_LOSS_METRIC];
}

/* Whether JSON has it as a number, or as null. Accuracy is always there. */
static inline bool ls_is_reported(const ls_measurement *measured, ls_metric_kind kind) {
    return kind <= LS_ACCURACY_METRIC ||
           ((int)kind < LS_FIRST_MASK_METRIC && measured->metrics >> kind & 1);
}

void ls_measure(ls_measurement *measured, const ls_scoreboard *board, uint32_t metrics);
ls_phrase ls_metric_text(ls_metric_kind kind, double value);
/* Sets each mask metric's list in a JSON object. */
void ls_put_class_metrics(json_t *object, const ls_measurement *measured);

#endif
