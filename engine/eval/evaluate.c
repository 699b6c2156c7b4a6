#include "eval/evaluate.h"

#include "eval/answers.h"
#include "eval/masks.h"
#include "run/inference.h"

static int find_positive_class(ls_scoreboard *board, const ls_session *session, ls_error *err) {
    static const char *const indexes[] = {"0", "1"};
    const char *asked = session->settings.data.positive_class;
    const char *const *names = session->classes.names ? session->classes.names : indexes;
    if (!ls_has_positive_class(session))
        return asked ? LS_REFUSE(err, "positive_class is for data of two classes; remove it") : 0;
    board->positive = !asked || strcmp(asked, names[0]) != 0;
    if (!asked || !strcmp(asked, names[board->positive])) return 0;
    return LS_REFUSE(err, "positive_class must be '%.100s' or '%.100s', not '%.100s'", names[0],
                     names[1], asked);
}

static int take_room(ls_evaluation *self, ls_error *err) {
    ls_session *session = self->session;
    const ls_problem *problem = &session->problem;
    const ls_source *source = &problem->inference;
    ls_pool *pool = &session->pool;
    LS_TRY(ls_scoreboard_open(&self->board, session->settings.training.loss.answer,
                              session->network.outputs, pool, err));
    LS_TRY(find_positive_class(&self->board, session, err));
    if (self->room.confusion_cells)
        LS_TRY(LS_NEW(self->confusion, self->room.confusion_cells, pool, err));
    if (session->network.input.masked && problem->training.used)
        LS_TRY(LS_NEW(self->previews, 1, pool, err));
    if (self->room.lists_mistakes)
        LS_TRY(ls_mistakes_open(&self->mistakes, &self->room, &source->form, pool, err));
    int64_t mine =
        ls_rank_samples(ls_subset_samples(source->dataset, source->subset),
                        session->plan.choices.micro_batch, problem->rank, problem->ranks);
    return ls_ranking_open(&self->ranking, &self->room, mine, problem->ranks, pool, err);
}

int ls_evaluation_open(ls_evaluation *evaluation, ls_session *session, ls_error *err) {
    *evaluation = (ls_evaluation){.session = session, .room = ls_evaluation_room_of(session)};
    if (!session->inference_loader) return 0;
    return ls_comm_agree(session->job->comm, take_room(evaluation, err), err);
}

void ls_evaluation_close(ls_evaluation *evaluation) {
    ls_ranking_close(&evaluation->ranking);
}

/* Of a sample that has one row of scores. */
static ls_loss_sums loss_of(const ls_scored_pixels *sample) {
    if (sample->loss.terms == 1U << LS_CROSS_ENTROPY)
        return (ls_loss_sums){-ls_log_probability(sample->scores, sample->channels,
                                                  *(const int32_t *)sample->targets),
                              1};
    ls_loss_sums sums = {0};
    ls_pixel_loss(&sums, sample, 0, NULL);
    double terms = sample->loss.answer == LS_ONE_CLASS ? 1 : (double)sample->channels;
    return (ls_loss_sums){sums.loss / terms, sums.weight / terms};
}

static void measure_sample(ls_evaluation *self, float *scores, const ls_batch *batch, int64_t n) {
    const ls_sample_form *form = &self->session->problem.inference.form;
    ls_scoreboard *board = &self->board;
    ls_scored_pixels sample = {self->session->settings.training.loss, .channels = board->outputs,
                               .dtype = LS_F32, .scores = scores,
                               .targets = (const char *)batch->targets + n * ls_target_bytes(form)};
    ls_loss_sums own = loss_of(&sample);
    ls_exact_add(&board->sums.loss, own.loss);
    ls_exact_add(&board->sums.weight, own.weight);
    board->sums.samples++;
    int64_t wrong_before = board->sums.answers - board->sums.right;
    ls_count_answers(board, &sample, 1);
    if (board->answer == LS_ONE_CLASS) {
        int64_t label = *(const int32_t *)sample.targets;
        board->sums.in_top5 += ls_scores_ahead(scores, board->outputs, label) < 5;
        if (self->confusion)
            self->confusion[label * board->outputs + ls_highest_score(scores, board->outputs)]++;
    }

    ls_scores_to_answers(scores, 1, board->outputs, board->answer);
    ls_ranking_add(&self->ranking, board, &sample);
    bool wrong = board->values || board->sums.answers - board->sums.right > wrong_before;
    if (wrong && self->room.lists_mistakes)
        ls_mistakes_offer(&self->mistakes, &sample, batch->ids[n], own.loss,
                          (const char *)batch->inputs + n * ls_sample_bytes(form));
}

static int measure_batch(void *context, ls_runner *runner, const ls_batch *batch, int64_t mine,
                         ls_error *err) {
    (void)err;
    float *scores = runner->transfers[LS_FOR_SCORES];
    for (int64_t n = 0; n < mine; n++)
        measure_sample(context, scores + n * runner->problem->network->outputs, batch, n);
    return 0;
}

static int evaluate_samples(ls_evaluation *self, const char *task, ls_error *err) {
    ls_session *session = self->session;
    ls_comm *comm = session->job->comm;
    int64_t cells = self->room.confusion_cells;
    if (cells) memset(self->confusion, 0, (size_t)cells * sizeof *self->confusion);
    self->ranking.count = 0;
    LS_TRY(ls_infer_all(&session->runner, session->inference_loader, &session->job->log, task,
                        measure_batch, self, err));
    if (cells) LS_TRY(ls_comm_combine(comm, self->confusion, cells, LS_SUM, err));
    if (self->room.lists_mistakes) LS_TRY(ls_mistakes_gather(&self->mistakes, comm, err));
    return ls_ranking_count_wins(&self->ranking, &self->board, comm, err);
}

int ls_evaluate(ls_evaluation *evaluation, const char *task, ls_error *err) {
    const ls_session *session = evaluation->session;
    ls_scoreboard_clear(&evaluation->board);
    LS_TRY((session->network.input.masked ? ls_evaluate_masks : evaluate_samples)(evaluation, task,
                                                                                  err));
    LS_TRY(ls_scoreboard_total(&evaluation->board, session->job->comm, err));
    ls_measure(&evaluation->measured, &evaluation->board, evaluation->room.metrics);
    return 0;
}
