/* history.h: a run's metrics.jsonl as curves. Its size does not grow with the run's length. */
#ifndef LS_REPORT_HISTORY_H
#define LS_REPORT_HISTORY_H

#include "config/settings.h"

enum { LS_CURVE_POINTS = 600 };

typedef struct {
    double step, value;
} ls_point;

/* When it is full, neighbours are averaged. A zeroed one is empty. */
typedef struct {
    ls_point points[LS_CURVE_POINTS];
    int count;
    int halvings;            /* each point but the last is the mean of 2^halvings lines, */
    int64_t in_last;         /* and the last of this many */
    ls_point latest, lowest; /* of single lines */
    double sum;
    int64_t lines;
} ls_curve;

typedef enum {
    LS_STEP_LOSS,
    LS_LEARNING_RATE,
    LS_SAMPLES_PER_SECOND,
    LS_EPOCH_LOSS,
    LS_EPOCH_SECONDS,
    LS_EPOCH_SAMPLES,
    LS_VALIDATION, /* and on, for each metric; of a mask's, the mean of the classes */
    LS_CURVES = LS_VALIDATION + LS_METRICS
} ls_curve_kind;

#define LS_CURVE_OF(metric) ((ls_curve_kind)(LS_VALIDATION + LS_##metric##_METRIC))

typedef struct {
    ls_curve curves[LS_CURVES];
    double steps, epochs;
} ls_history;

/* `history` starts zeroed. The run may still be writing. */
int ls_history_read(ls_history *history, const char *folder, ls_error *err);

#endif
