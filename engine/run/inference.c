#include "run/inference.h"

#include "base/clock.h"
#include "kernels/convert.h"
#include "kernels/loss.h"

int ls_infer(ls_runner *runner, const ls_batch *batch, int64_t count, ls_error *err) {
    const ls_program *program = &runner->plan->inference;
    const ls_graph *graph = &program->graph;
    int64_t outputs = runner->problem->network->outputs;
    ls_dtype dtype = ls_activation_dtype(runner->problem->settings->training.precision);
    int64_t row = outputs * ls_dtype_bytes(dtype);
    char *raw = runner->transfers[LS_FOR_RAW_SCORES];
    for (int64_t first = 0; first < count; first += program->samples) {
        LS_TRY(
            ls_runner_feed(runner, program, batch, &runner->problem->inference.form, first, err));
        LS_TRY(ls_runner_run_span(runner, program, graph->prologue, graph->node_count, err));
        LS_TRY(ls_runner_get_output(runner, raw + first * row, graph, err));
        LS_TRY(ls_runner_release(runner, err));
    }
    LS_TRY(ls_runner_wait(runner, err));
    float *scores = runner->transfers[LS_FOR_SCORES];
    for (int64_t i = 0; i < count * outputs; i++)
        scores[i] = ls_load(raw, i, dtype);
    return 0;
}

int ls_infer_rehearse(ls_runner *runner, ls_error *err) {
    for (int round = 0; round < (runner->queues ? 1 + LS_SLOTS : 1); round++) {
        runner->primed = NULL;
        LS_TRY(ls_infer(runner, &runner->batches[0], 1, err));
    }
    return 0;
}

/* Sets `batch->samples` to 0 after the last. */
static int load(ls_batch *batch, ls_loader *loader, ls_comm *comm, const ls_voice *voice,
                ls_error *err) {
    int status = ls_loader_next(batch, loader, err);
    int64_t any[] = {status != 0, voice->stop_requested};
    ls_error trouble;
    if (ls_comm_combine(comm, any, LS_COUNT(any), LS_GREATEST, &trouble)) {
        *err = trouble;
        return err->status;
    }
    if (any[0]) return ls_comm_agree(comm, status, err);
    return any[1] ? ls_comm_agree(comm, LS_ERROR(err, LOCKSTEP_STOPPED, "stopped on request"), err)
                  : 0;
}

int ls_infer_all(ls_runner *runner, ls_loader *loader, ls_voice *voice, const char *task,
                 ls_score_reader *reader, void *context, ls_error *err) {
    const ls_problem *problem = runner->problem;
    int64_t total = ls_subset_samples(problem->inference.dataset, problem->inference.subset);
    ls_batch *batch = &runner->batches[0];
    double started = ls_now();
    ls_loader_seek(loader, 0, 0);
    for (int64_t done = 0;;) {
        LS_TRY(load(batch, loader, runner->comm, voice, err));
        if (!batch->samples) return 0;
        int64_t mine = ls_rank_samples(batch->samples, runner->plan->choices.micro_batch,
                                       problem->rank, problem->ranks);
        LS_TRY(ls_infer(runner, batch, mine, err));
        LS_TRY(reader(context, runner, batch, mine, err));
        done += batch->samples;
        ls_show_samples(voice, task, done, total, started);
    }
}

/* The first of equals, as in PyTorch. */
static int64_t highest(const float *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

/* The two parts are kept apart, since a huge score would swallow the other. */
typedef struct {
    double top, log_sum;
} softmax;

static softmax softmax_of(const float *scores, int64_t count) {
    double top = scores[highest(scores, count)];
    ls_softmax_sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        ls_softmax_add(&sum, scores[i] - top, exp(scores[i] - top));
    return (softmax){top, ls_softmax_log(sum)};
}

static double log_probability(softmax of, float score) {
    return score - of.top - of.log_sum;
}

void ls_scores_to_answers(float *scores, int64_t rows, int64_t outputs, ls_loss_kind loss) {
    for (float *row = scores; loss != LS_MSE && row < scores + rows * outputs; row += outputs) {
        softmax of_row = loss == LS_CROSS_ENTROPY ? softmax_of(row, outputs) : (softmax){0};
        for (int64_t i = 0; i < outputs; i++)
            row[i] = (float)(loss == LS_BCE ? 1 / (1 + exp(-(double)row[i]))
                                            : exp(log_probability(of_row, row[i])));
    }
}

typedef struct {
    struct {
        ls_exact_sum loss;
        int64_t samples, right, ignored; /* the last are values */
    } sums;
    ls_evaluation *evaluation;
} tally;

static double judge_class(tally *state, const float *scores, int64_t classes, int64_t label) {
    int64_t answer = highest(scores, classes);
    ls_evaluation *evaluation = state->evaluation;
    state->sums.right += answer == label;
    if (evaluation->per_class) {
        evaluation->per_class[2 * label]++;
        evaluation->per_class[2 * label + 1] += answer == label;
    }
    if (evaluation->confusion) evaluation->confusion[label * classes + answer]++;
    return -log_probability(softmax_of(scores, classes), scores[label]);
}

static double judge_values(tally *state, const float *scores, int64_t count, const float *targets,
                           ls_loss_kind loss) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += ls_score_loss(loss, scores[i], targets[i]);
        state->sums.ignored += isnan(targets[i]) != 0;
        state->sums.right += !isnan(targets[i]) && (scores[i] > 0) == (targets[i] > 0.5F);
    }
    return sum / (double)count;
}

static int judge_batch(void *context, ls_runner *runner, const ls_batch *batch, int64_t mine,
                       ls_error *err) {
    (void)err;
    tally *state = context;
    int64_t outputs = runner->problem->network->outputs;
    ls_loss_kind kind = runner->problem->settings->training.loss;
    for (int64_t n = 0; n < mine; n++) {
        const float *scores = (const float *)runner->transfers[LS_FOR_SCORES] + n * outputs;
        double loss =
            kind == LS_CROSS_ENTROPY
                ? judge_class(state, scores, outputs, ((const int32_t *)batch->targets)[n])
                : judge_values(state, scores, outputs, (const float *)batch->targets + n * outputs,
                               kind);
        ls_exact_add(&state->sums.loss, loss);
    }
    state->sums.samples += mine;
    return 0;
}

int ls_evaluate(ls_evaluation *evaluation, ls_runner *runner, ls_loader *loader, ls_voice *voice,
                const char *task, ls_error *err) {
    tally state = {.evaluation = evaluation};
    int64_t outputs = runner->problem->network->outputs;
    ls_comm *comm = runner->comm;
    LS_TRY(ls_infer_all(runner, loader, voice, task, judge_batch, &state, err));
    LS_TRY(ls_comm_combine(comm, (int64_t *)&state.sums, sizeof state.sums / 8, LS_SUM, err));
    if (evaluation->per_class)
        LS_TRY(ls_comm_combine(comm, evaluation->per_class, 2 * outputs, LS_SUM, err));
    if (evaluation->confusion)
        LS_TRY(ls_comm_combine(comm, evaluation->confusion, outputs * outputs, LS_SUM, err));

    ls_loss_kind kind = runner->problem->settings->training.loss;
    double samples = (double)state.sums.samples - (double)state.sums.ignored / (double)outputs;
    double answers =
        kind == LS_BCE ? (double)(state.sums.samples * outputs - state.sums.ignored) : samples;
    evaluation->samples = state.sums.samples;
    evaluation->loss = ls_exact_value(&state.sums.loss) / samples;
    evaluation->accuracy = kind == LS_MSE ? NAN : (double)state.sums.right / answers;
    return 0;
}
