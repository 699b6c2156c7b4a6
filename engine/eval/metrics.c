#include "eval/metrics.h"

static double share(int64_t part, int64_t whole) {
    return (double)part / (double)whole;
}

static double loss(const ls_scoreboard *board) {
    return ls_exact_value(&board->sums.loss) / ls_exact_value(&board->sums.weight) +
           ls_exact_value(&board->sums.dice) / (double)board->sums.samples;
}

/* Of yes and no, each one counts. */
static double accuracy(const ls_scoreboard *board) {
    return share(board->sums.right, board->sums.answers);
}

static double top5(const ls_scoreboard *board) {
    return share(board->sums.in_top5, board->sums.answers);
}

/* One of several classes is left out if it is neither among the labels nor among the answers. */
static double share_or_zero(int64_t part, int64_t whole, const ls_scoreboard *board, int64_t c) {
    bool absent = !board->classes[c].actual && !board->classes[c].predicted;
    if (absent && board->answer == LS_ONE_CLASS && board->outputs > 2) return NAN;
    return whole ? share(part, whole) : 0;
}

static double precision(const ls_scoreboard *board, int64_t c) {
    return share_or_zero(board->classes[c].shared, board->classes[c].predicted, board, c);
}

static double recall(const ls_scoreboard *board, int64_t c) {
    return share_or_zero(board->classes[c].shared, board->classes[c].actual, board, c);
}

static double f1(const ls_scoreboard *board, int64_t c) {
    const ls_class_counts *of = &board->classes[c];
    return share_or_zero(2 * of->shared, of->predicted + of->actual, board, c);
}

static double auc(const ls_scoreboard *board, int64_t c) {
    const ls_class_counts *of = &board->classes[c];
    return share(of->half_wins, 2 * of->actual * of->noes);
}

static double mae(const ls_scoreboard *board, int64_t c) {
    return ls_exact_value(&board->values[c].errors) / (double)board->values[c].targets.count;
}

/* Of a constant target it is 1 if that is met, and otherwise 0. */
static double r2(const ls_scoreboard *board, int64_t c) {
    const ls_value_counts *of = &board->values[c];
    double errors = ls_exact_value(&of->squared_errors), spread = ls_squared_spread(&of->targets);
    return of->targets.count < 2 ? NAN : spread > 0 ? 1 - errors / spread : errors == 0;
}

static double dice(const ls_scoreboard *board, int64_t c) {
    const ls_class_counts *of = &board->classes[c];
    return share(2 * of->shared, of->predicted + of->actual);
}

static double iou(const ls_scoreboard *board, int64_t c) {
    const ls_class_counts *of = &board->classes[c];
    return share(of->shared, of->predicted + of->actual - of->shared);
}

const ls_metric ls_metric_table[LS_METRICS] = {
    [LS_LOSS_METRIC] = {.of_all = loss, .is_error = true},
    [LS_ACCURACY_METRIC] = {.of_all = accuracy},
    [LS_TOP5_METRIC] = {.of_all = top5},
    [LS_PRECISION_METRIC] = {.of_output = precision, .is_of_positive = true},
    [LS_RECALL_METRIC] = {.of_output = recall, .is_of_positive = true},
    [LS_F1_METRIC] = {.of_output = f1, .is_of_positive = true},
    [LS_AUC_METRIC] = {.of_output = auc, .is_of_positive = true},
    [LS_MAE_METRIC] = {.of_output = mae, .is_error = true},
    [LS_R2_METRIC] = {.of_output = r2},
    [LS_DICE_METRIC] = {.of_output = dice},
    [LS_IOU_METRIC] = {.of_output = iou},
};

static double value_of(const ls_metric *metric, const ls_scoreboard *board) {
    if (metric->of_all) return metric->of_all(board);
    if (metric->is_of_positive && board->answer == LS_ONE_CLASS && board->outputs == 2)
        return metric->of_output(board, board->positive);
    double sum = 0, counted = 0;
    for (int64_t c = 0; c < board->outputs; c++) {
        double value = metric->of_output(board, c);
        sum += isnan(value) ? 0 : value;
        counted += !isnan(value);
    }
    return sum / counted;
}

void ls_measure(ls_measurement *measured, const ls_scoreboard *board, uint32_t metrics) {
    *measured = (ls_measurement){.samples = board->sums.samples, .metrics = metrics};
    for (ls_metric_kind kind = 0; kind < LS_METRICS; kind++)
        measured->values[kind] =
            metrics >> kind & 1 ? value_of(&ls_metric_table[kind], board) : NAN;
    if (metrics >> LS_FIRST_MASK_METRIC) measured->mask_classes = board->outputs;
    for (int i = 0; i < LS_MASK_METRICS; i++)
        for (int64_t c = 0; c < measured->mask_classes; c++)
            measured->by_class[i][c] =
                ls_metric_table[LS_FIRST_MASK_METRIC + i].of_output(board, c);
}

ls_phrase ls_metric_text(ls_metric_kind kind, double value) {
    if (ls_metric_table[kind].is_error) return ls_loss_text(value);
    return isnan(value) ? ls_phrase_of("-") : ls_phrase_of(value > -1e4 ? "%.4f" : "%.4e", value);
}

void ls_put_class_metrics(json_t *object, const ls_measurement *measured) {
    for (int i = 0; measured->mask_classes && i < LS_MASK_METRICS; i++) {
        json_t *list = json_array();
        for (int64_t c = 0; c < measured->mask_classes; c++) {
            double value = measured->by_class[i][c];
            json_array_append_new(list, isnan(value) ? json_null() : json_real(value));
        }
        json_object_set_new(object, ls_metric_names[LS_FIRST_MASK_METRIC + i], list);
    }
}
