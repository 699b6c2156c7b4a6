/* scoreboard.h: the sums of which the metrics are made. They are integers or exact, so none depends
 * on the ranks. */
#ifndef LS_EVAL_SCOREBOARD_H
#define LS_EVAL_SCOREBOARD_H

#include "comm/comm.h"
#include "data/target_sums.h"
#include "kernels/pixel_loss.h"

typedef struct {
    int64_t shared, predicted, actual;
    /* For AUC. A win is a yes with a higher probability than a no, and a tie is half of one. */
    int64_t noes, half_wins;
} ls_class_counts;

typedef struct {
    ls_value_sums targets;
    ls_exact_sum errors, squared_errors;
} ls_value_counts;

typedef struct {
    ls_answer_kind answer;
    int64_t outputs;
    int64_t positive; /* of two classes, the one that stands for both; otherwise 0 */
    struct {
        ls_exact_sum loss, weight, dice;
        int64_t samples, answers, right, in_top5;
    } sums;
    ls_class_counts *classes; /* for each output, one of these two */
    ls_value_counts *values;
} ls_scoreboard;

int ls_scoreboard_open(ls_scoreboard *board, ls_answer_kind answer, int64_t outputs, ls_pool *pool,
                       ls_error *err);
void ls_scoreboard_clear(ls_scoreboard *board);
/* Counts so many rows of fp32 scores: a sample, or pixels. The loss is left to the caller. */
void ls_count_answers(ls_scoreboard *board, const ls_scored_pixels *all, int64_t rows);
/* Collective. */
int ls_scoreboard_total(ls_scoreboard *board, ls_comm *comm, ls_error *err);

#endif
