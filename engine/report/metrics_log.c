#include "report/metrics_log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

static int cannot_write(const ls_metrics_log *metrics, ls_error *err) {
    return LS_FAIL(err, "cannot write %s: %s", metrics->path, strerror(errno));
}

/* Gives the folder a copy of its own, as after `cp -al` the file is another run's too. */
static int take_own_copy(const char *path, int64_t keep, ls_error *err) {
    FILE *shared = fopen(path, "rbe");
    ls_draft draft = {0};
    int status = shared ? ls_draft_open(&draft, path, err) : 0;
    char piece[16 * LS_KIB];
    for (int64_t got; shared && !status &&
                      (got = (int64_t)fread(piece, 1, (size_t)ls_min(keep, sizeof piece), shared));
         keep -= got)
        status = ls_draft_write(&draft, piece, got, err);
    if (!shared || ferror(shared))
        status = LS_FAIL(err, "cannot read %s: %s", path, strerror(errno));
    if (!status) status = ls_draft_publish(&draft, err);
    ls_draft_close(&draft);
    if (shared) (void)fclose(shared);
    return status;
}

int ls_metrics_open(ls_metrics_log *metrics, const char *folder, int64_t keep, int64_t keep_events,
                    ls_error *err) {
    *metrics = (ls_metrics_log){0};
    ls_append(metrics->path, sizeof metrics->path, "%s/metrics.jsonl", folder);
    if (ls_holds_data(metrics->path) && ls_is_linked(metrics->path))
        LS_TRY(take_own_copy(metrics->path, keep, err));
    metrics->fd = open(metrics->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (metrics->fd < 0) return cannot_write(metrics, err);
    metrics->open = true;
    metrics->bytes = ls_min(keep, lseek(metrics->fd, 0, SEEK_END));
    if (ftruncate(metrics->fd, metrics->bytes)) return cannot_write(metrics, err);
    return ls_events_open(&metrics->events, folder, keep_events, err);
}

/* Lines are printed, not built with jansson, because nothing may be allocated during a run. */
static ls_phrase number(double value) {
    return isfinite(value) ? ls_phrase_of("%.9g", value) : ls_phrase_of("null");
}

static int append(ls_metrics_log *metrics, const char *line, ls_error *err) {
    if (!metrics->open) return 0;
    metrics->bytes += (int64_t)strlen(line);
    return ls_write_all(metrics->fd, metrics->path, line, (int64_t)strlen(line), err);
}

int ls_metrics_step(ls_metrics_log *metrics, const lockstep_progress *progress, ls_error *err) {
    char line[1024] = "";
    ls_append(line, sizeof line,
              "{\"event\":\"step\",\"step\":%" PRId64 ",\"epoch\":%" PRId64
              ",\"loss\":%s,\"learning_rate\":%s,\"samples_per_second\":%s}\n",
              progress->done, progress->epoch, number(progress->loss).text,
              number(progress->learning_rate).text, number(progress->samples_per_second).text);
    LS_TRY(append(metrics, line, err));
    ls_scalar scalars[LS_MOST_SCALARS] = {
        {"train/loss", progress->loss},
        {"train/learning_rate", progress->learning_rate},
        {"train/samples_per_second", progress->samples_per_second}};
    return ls_events_add(&metrics->events, progress->done, scalars, err);
}

static void add_validation(char *line, size_t size, const ls_epoch_record *record) {
    const ls_measurement *measured = &record->validation;
    if (!measured->samples) return;
    for (ls_metric_kind kind = 0; kind < LS_METRICS; kind++)
        if (ls_is_reported(measured, kind))
            ls_append(line, size, ",\"validation_%s\":%s", ls_metric_names[kind],
                      number(measured->values[kind]).text);
    for (int metric = 0; measured->mask_classes && metric < LS_MASK_METRICS; metric++) {
        ls_append(line, size,
                  ",\"validation_%s\":", ls_metric_names[LS_FIRST_MASK_METRIC + metric]);
        for (int64_t c = 0; c < measured->mask_classes; c++)
            ls_append(line, size, "%c%s", c ? ',' : '[',
                      number(measured->by_class[metric][c]).text);
        ls_append(line, size, "]");
    }
    ls_append(line, size, ",\"validation_samples\":%" PRId64, measured->samples);
}

static int add_class_events(ls_metrics_log *metrics, const ls_epoch_record *record, ls_error *err) {
    for (int64_t c = 0; c < record->validation.mask_classes; c++) {
        ls_phrase tags[LS_MASK_METRICS];
        ls_scalar scalars[LS_MOST_SCALARS] = {0};
        for (int i = 0; i < LS_MASK_METRICS; i++) {
            tags[i] = ls_phrase_of("validation/%s/%" PRId64,
                                   ls_metric_names[LS_FIRST_MASK_METRIC + i], c);
            scalars[i] = (ls_scalar){tags[i].text, record->validation.by_class[i][c]};
        }
        LS_TRY(ls_events_add(&metrics->events, record->step, scalars, err));
    }
    return 0;
}

int ls_metrics_epoch(ls_metrics_log *metrics, const ls_epoch_record *record, ls_error *err) {
    char line[LS_LONGEST_LOG_LINE] = "";
    ls_append(line, sizeof line,
              "{\"event\":\"epoch\",\"epoch\":%" PRId64 ",\"step\":%" PRId64 ",\"samples\":%" PRId64
              ",\"loss\":%s",
              record->epoch, record->step, record->samples, number(record->loss).text);
    add_validation(line, sizeof line, record);
    ls_append(line, sizeof line, ",\"seconds\":%.3f}\n", record->seconds);
    LS_TRY(append(metrics, line, err));
    ls_scalar scalars[LS_MOST_SCALARS] = {{"epoch/loss", record->loss},
                                          {"epoch/seconds", record->seconds}};
    ls_phrase tags[LS_METRICS];
    _Static_assert(2 + LS_METRICS <= LS_MOST_SCALARS, "an event has too little room");
    for (int i = 0; record->validation.samples && i < LS_FIRST_MASK_METRIC; i++) {
        tags[i] = ls_phrase_of("validation/%s", ls_metric_names[i]);
        scalars[2 + i] = (ls_scalar){tags[i].text, record->validation.values[i]};
    }
    LS_TRY(ls_events_add(&metrics->events, record->step, scalars, err));
    return add_class_events(metrics, record, err);
}

int ls_metrics_validation_changed(ls_metrics_log *metrics, const ls_epoch_record *record,
                                  ls_error *err) {
    char line[LS_LONGEST_LOG_LINE] = "";
    ls_append(line, sizeof line,
              "{\"event\":\"" LS_VALIDATION_CHANGED "\",\"epoch\":%" PRId64 ",\"step\":%" PRId64,
              record->epoch, record->step);
    add_validation(line, sizeof line, record);
    ls_append(line, sizeof line, "}\n");
    return append(metrics, line, err);
}

int ls_metrics_sync(ls_metrics_log *metrics, ls_error *err) {
    if (metrics->open && fdatasync(metrics->fd)) return cannot_write(metrics, err);
    return ls_events_sync(&metrics->events, err);
}

void ls_metrics_close(ls_metrics_log *metrics) {
    if (metrics->open) close(metrics->fd);
    metrics->open = false;
    ls_events_close(&metrics->events);
}
