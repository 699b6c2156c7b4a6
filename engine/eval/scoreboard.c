#include "eval/scoreboard.h"

#include "data/serialize.h"
#include "eval/answers.h"
#include "run/evaluation_room.h"

_Static_assert(sizeof(ls_class_counts) + 8 <= LS_BYTES_PER_CLASS &&
                   sizeof(ls_value_counts) <= LS_BYTES_PER_VALUE,
               "the plan has too little room for an output's counts");

int ls_scoreboard_open(ls_scoreboard *board, ls_answer_kind answer, int64_t outputs, ls_pool *pool,
                       ls_error *err) {
    *board = (ls_scoreboard){.answer = answer, .outputs = outputs};
    return answer == LS_REAL_VALUES ? LS_NEW(board->values, outputs, pool, err)
                                    : LS_NEW(board->classes, outputs, pool, err);
}

static int64_t *counts_of(const ls_scoreboard *board, int64_t *bytes) {
    *bytes =
        board->outputs * (board->values ? LS_SIZEOF(ls_value_counts) : LS_SIZEOF(ls_class_counts));
    return board->values ? (int64_t *)board->values : (int64_t *)board->classes;
}

void ls_scoreboard_clear(ls_scoreboard *board) {
    int64_t bytes, *counts = counts_of(board, &bytes);
    memset(counts, 0, (size_t)bytes);
    memset(&board->sums, 0, sizeof board->sums);
}

int ls_scoreboard_total(ls_scoreboard *board, ls_comm *comm, ls_error *err) {
    int64_t bytes, *counts = counts_of(board, &bytes);
    LS_TRY(ls_comm_combine(comm, (int64_t *)&board->sums, sizeof board->sums / 8, LS_SUM, err));
    return ls_combine_list(comm, counts, bytes / 8, LS_SUM, err);
}

static void count_class(ls_scoreboard *board, const float *scores, int64_t label) {
    if (label < 0) return;
    int64_t answer = ls_highest_score(scores, board->outputs);
    board->classes[label].actual++;
    board->classes[answer].predicted++;
    board->classes[label].shared += answer == label;
    board->sums.right += answer == label;
    board->sums.answers++;
}

static void count_yeses(ls_scoreboard *board, const float *scores, const float *targets) {
    for (int64_t c = 0; c < board->outputs; c++) {
        if (isnan(targets[c])) continue;
        bool actual = targets[c] > 0.5F, predicted = scores[c] > 0;
        board->classes[c].actual += actual;
        board->classes[c].predicted += predicted;
        board->classes[c].shared += actual && predicted;
        board->sums.right += actual == predicted;
        board->sums.answers++;
    }
}

static void count_values(ls_scoreboard *board, const float *scores, const float *targets,
                         int64_t rows) {
    int64_t end = rows * board->outputs;
    for (int64_t c = 0; c < board->outputs; c++) {
        ls_value_counts *counts = &board->values[c];
        double errors = 0, squares = 0;
        for (int64_t i = c; i < end; i += board->outputs) {
            double error = isnan(targets[i]) ? 0 : (double)scores[i] - targets[i];
            errors += fabs(error);
            squares += error * error;
        }
        ls_add_values(&counts->targets, targets + c, targets + end, board->outputs);
        ls_exact_add(&counts->errors, errors);
        ls_exact_add(&counts->squared_errors, squares);
    }
}

void ls_count_answers(ls_scoreboard *board, const ls_scored_pixels *all, int64_t rows) {
    const float *scores = all->scores, *targets = all->targets;
    if (board->answer == LS_REAL_VALUES) count_values(board, scores, targets, rows);
    for (int64_t row = 0, at = 0; board->classes && row < rows; row++, at += board->outputs)
        if (board->answer == LS_ONE_CLASS)
            count_class(board, scores + at, ((const int32_t *)all->targets)[row]);
        else
            count_yeses(board, scores + at, targets + at);
}
