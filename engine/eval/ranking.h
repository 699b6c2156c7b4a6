/* ranking.h: the exact AUC, in memory that does not grow with the data.
 *
 * Each rank keeps its own probabilities, past a limit in a temporary file. The ranks then share as
 * many of the yeses as there is room for, sorted, and each finds the place of its noes among them,
 * until all yeses have had their turn. The wins are integers, and add up in any order.
 */
#ifndef LS_EVAL_RANKING_H
#define LS_EVAL_RANKING_H

#include "eval/scoreboard.h"
#include "run/evaluation_room.h"

/* A zeroed one keeps nothing. */
typedef struct {
    int64_t columns; /* a lone one is the board's positive class */
    uint32_t *held;  /* the bits of probabilities, with the sign set for a yes */
    int64_t capacity, count;
    uint64_t *yeses; /* as their column, from 1, above those bits */
    int64_t yes_capacity, *starts;
    bool has_file;
    int fd, failure; /* the second is an errno */
} ls_ranking;

/* Takes the memory, and the room on disk for this rank's `samples`. Close it even if this fails. */
int ls_ranking_open(ls_ranking *ranking, const ls_evaluation_room *room, int64_t samples, int ranks,
                    ls_pool *pool, ls_error *err);
void ls_ranking_close(ls_ranking *ranking);

/* For one sample, whose scores have become probabilities. */
void ls_ranking_add(ls_ranking *ranking, ls_scoreboard *board, const ls_scored_pixels *sample);
/* Collective. Adds the wins over this rank's noes to its board. */
int ls_ranking_count_wins(ls_ranking *ranking, ls_scoreboard *board, ls_comm *comm, ls_error *err);

#endif
