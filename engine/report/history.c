#include "report/history.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "report/metrics_log.h"

static const struct {
    const char *event, *key;
} sources[LS_VALIDATION] = {
    [LS_STEP_LOSS] = {"step", "loss"},
    [LS_LEARNING_RATE] = {"step", "learning_rate"},
    [LS_SAMPLES_PER_SECOND] = {"step", "samples_per_second"},
    [LS_EPOCH_LOSS] = {"epoch", "loss"},
    [LS_EPOCH_SECONDS] = {"epoch", "seconds"},
    [LS_EPOCH_SAMPLES] = {"epoch", "samples"},
};

static ls_point blend(ls_point from, ls_point to, double share) {
    return (ls_point){from.step + (to.step - from.step) * share,
                      from.value + (to.value - from.value) * share};
}

static void add_point(ls_curve *curve, ls_point point) {
    if (!curve->lines++ || point.value < curve->lowest.value) curve->lowest = point;
    curve->latest = point;
    curve->sum += point.value;
    if (curve->count && curve->in_last < (int64_t)1 << curve->halvings) {
        ls_point *last = &curve->points[curve->count - 1];
        *last = blend(*last, point, 1 / (double)++curve->in_last);
        return;
    }
    if (curve->count == LS_CURVE_POINTS) {
        for (ptrdiff_t i = 0; i < LS_CURVE_POINTS / 2; i++)
            curve->points[i] = blend(curve->points[2 * i], curve->points[2 * i + 1], 0.5);
        curve->count /= 2;
        curve->halvings++;
    }
    curve->points[curve->count++] = point;
    curve->in_last = 1;
}

/* A number, the mean of a list's numbers, or NaN. */
static double figure_of(const json_t *value) {
    double sum = 0, count = 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        sum += json_number_value(json_array_get(value, i));
        count += json_is_number(json_array_get(value, i));
    }
    return json_is_number(value) ? json_number_value(value) : count > 0 ? sum / count : NAN;
}

/* Returns false if it is not a line of a log. */
static bool add_line(ls_history *history, const char *text) {
    json_t *line = json_loads(text, 0, NULL);
    const char *event;
    double step, epoch;
    bool known = !json_unpack(line, "{ss sF sF}", "event", &event, "step", &step, "epoch", &epoch);
    if (known && !strcmp(event, LS_VALIDATION_CHANGED)) { /* earlier figures do not compare */
        memset(&history->curves[LS_VALIDATION], 0, LS_METRICS * sizeof(ls_curve));
        event = "epoch";
    }
    for (ls_curve_kind kind = 0; known && kind < LS_CURVES; kind++) {
        bool metric = kind >= LS_VALIDATION;
        ls_phrase key = metric
                            ? ls_phrase_of("validation_%s", ls_metric_names[kind - LS_VALIDATION])
                            : ls_phrase_of("%s", sources[kind].key);
        double value = figure_of(json_object_get(line, key.text));
        if (!isnan(value) && !strcmp(event, metric ? "epoch" : sources[kind].event))
            add_point(&history->curves[kind], (ls_point){step, value});
    }
    if (known) history->steps = step, history->epochs = epoch;
    json_decref(line);
    return known;
}

int ls_history_read(ls_history *history, const char *folder, ls_error *err) {
    ls_path path = ls_path_in(folder, "metrics.jsonl");
    FILE *file = fopen(path.text, "re");
    if (!file)
        return LS_REFUSE(err, "%s: cannot read: %s; name a run's output folder, such as runs/NAME",
                         path.text, strerror(errno));
    int status = 0;
    char text[LS_LONGEST_LOG_LINE];
    for (int64_t number = 1; !status && fgets(text, sizeof text, file); number++) {
        bool blank = !text[strspn(text, " \t\r\n")], still_being_written = feof(file);
        if (!blank && !add_line(history, text) && !still_being_written)
            status =
                LS_REFUSE(err, "%s, line %" PRId64 ": not a step or an epoch; remove that line",
                          path.text, number);
    }
    if (!status && ferror(file))
        status = LS_REFUSE(err, "%s: cannot read: %s; check the path", path.text, strerror(errno));
    (void)fclose(file);
    return status;
}
