/* metrics_log.h: a run's metrics.jsonl and TensorBoard file. Unopened, they take lines and drop
 * them.
 */
#ifndef LS_REPORT_METRICS_LOG_H
#define LS_REPORT_METRICS_LOG_H

#include "eval/metrics.h"
#include "report/events.h"

/* The event from which on validation is on other data. */
#define LS_VALIDATION_CHANGED "validation_changed"

enum { LS_LONGEST_LOG_LINE = 1024 + 16 * LS_MASK_METRICS * LS_MOST_MASK_CLASSES };

typedef struct {
    char path[PATH_MAX];
    int fd;
    bool open;
    int64_t bytes;
    ls_events events;
} ls_metrics_log;

/* A value that a run does not have is NaN. */
typedef struct {
    int64_t epoch, step, samples;
    double loss, seconds;
    ls_measurement validation; /* of no samples, in a run without */
} ls_epoch_record;

/* Keeps the first so many bytes of each, which is what the checkpoint being resumed had seen. */
int ls_metrics_open(ls_metrics_log *metrics, const char *folder, int64_t keep, int64_t keep_events,
                    ls_error *err);
int ls_metrics_step(ls_metrics_log *metrics, const lockstep_progress *progress, ls_error *err);
int ls_metrics_epoch(ls_metrics_log *metrics, const ls_epoch_record *record, ls_error *err);
/* Of `record` it takes the place in the run, and any validation on the new data. */
int ls_metrics_validation_changed(ls_metrics_log *metrics, const ls_epoch_record *record,
                                  ls_error *err);
/* Makes the lines so far as durable as the checkpoint that will count them. */
int ls_metrics_sync(ls_metrics_log *metrics, ls_error *err);
void ls_metrics_close(ls_metrics_log *metrics);

#endif
