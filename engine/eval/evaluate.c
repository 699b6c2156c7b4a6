#include "eval/evaluate.h"

#include "eval/answers.h"
#include "eval/masks.h"
#include "run/inference.h"

typedef struct {
    struct {
        ls_exact_sum above[LS_MOST_METRICS], below[LS_MOST_METRICS];
        int64_t samples;
    } sums;
    ls_evaluation *evaluation;
} tally;

static void count_class(ls_evaluation *evaluation, const ls_scored_sample *sample) {
    int64_t answer = ls_highest_score(sample->scores, sample->outputs), label = sample->label;
    if (evaluation->per_class) {
        evaluation->per_class[2 * label]++;
        evaluation->per_class[2 * label + 1] += answer == label;
    }
    if (evaluation->confusion) evaluation->confusion[label * sample->outputs + answer]++;
}

static int measure_batch(void *context, ls_runner *runner, const ls_batch *batch, int64_t mine,
                         ls_error *err) {
    (void)err;
    tally *state = context;
    int64_t outputs = runner->problem->network->outputs;
    for (int64_t n = 0; n < mine; n++) {
        ls_scored_sample sample = {(const float *)runner->transfers[LS_FOR_SCORES] + n * outputs,
                                   outputs, .loss = runner->problem->settings->training.loss};
        if (sample.loss.answer == LS_ONE_CLASS) {
            sample.label = ((const int32_t *)batch->targets)[n];
            count_class(state->evaluation, &sample);
        } else {
            sample.targets = (const float *)batch->targets + n * outputs;
        }
        for (int i = 0; i < ls_metric_count; i++) {
            ls_fraction part = ls_metric_table[i].measure(&sample);
            ls_exact_add(&state->sums.above[i], part.above);
            ls_exact_add(&state->sums.below[i], part.below);
        }
    }
    state->sums.samples += mine;
    return 0;
}

int ls_evaluate(ls_evaluation *evaluation, ls_runner *runner, ls_loader *loader, ls_log *log,
                const char *task, ls_error *err) {
    ls_tiler *tiler = ls_loader_tiler(loader);
    if (tiler) return ls_evaluate_masks(evaluation, runner, tiler, log, task, err);
    tally state = {.evaluation = evaluation};
    int64_t outputs = runner->problem->network->outputs;
    ls_comm *comm = runner->comm;
    LS_TRY(ls_infer_all(runner, loader, log, task, measure_batch, &state, err));
    LS_TRY(ls_comm_combine(comm, (int64_t *)&state.sums, sizeof state.sums / 8, LS_SUM, err));
    if (evaluation->per_class)
        LS_TRY(ls_comm_combine(comm, evaluation->per_class, 2 * outputs, LS_SUM, err));
    if (evaluation->confusion)
        LS_TRY(ls_comm_combine(comm, evaluation->confusion, outputs * outputs, LS_SUM, err));
    evaluation->measured.samples = state.sums.samples;
    for (int i = 0; i < ls_metric_count; i++)
        evaluation->measured.values[i] =
            ls_exact_value(&state.sums.above[i]) / ls_exact_value(&state.sums.below[i]);
    return 0;
}
