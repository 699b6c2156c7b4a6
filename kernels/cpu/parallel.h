/* parallel.h: work shared among threads, whose number changes no bit of the result.
 *
 * A *part* is one thread's share. Parts may cut outputs anywhere, but never a sum. A sum is cut
 * into *pieces*, by its shape and the workspace limit alone. Each piece is summed from zero by
 * whichever part has it, and the pieces are then added in order.
 */
#ifndef LS_KERNELS_CPU_PARALLEL_H
#define LS_KERNELS_CPU_PARALLEL_H

#include <sched.h>
#include <stdatomic.h>

#include "base/arithmetic.h"

typedef void ls_task(const void *context, int part, int parts);

/* Runs every part on the calling thread's team, and waits for them all. */
void ls_parallel(int parts, ls_task *task, const void *context);

/* Outputs that parts take as they come free, so that none waits for a slower core. */
typedef struct {
    int64_t count;
    atomic_int_least64_t taken;
} ls_pile;

/* Up to `most` of them, and fewer toward the end. The span is empty once all are taken. */
ls_span ls_take_from(ls_pile *pile, int64_t most, int parts);

/* Sets the size of the team, which oneDNN uses too, and returns what it was. */
int ls_set_team(int threads);
/* Those that the team may run on. */
cpu_set_t ls_team_cores(void);

/* Waking the threads takes as long as a pass over this many floats. */
enum { LS_LEAST_SHARED = 32768 };
enum { LS_MOST_PIECES = 64 };

/* The parts for work that takes about as long as a pass over `elements` floats. */
static inline int ls_parts(int threads, int64_t elements) {
    return elements < LS_LEAST_SHARED ? 1 : threads;
}

/* The pieces for a sum that is worth, and has room for, at most `most`. */
static inline int ls_pieces(int64_t most) {
    int pieces = 1;
    while (2L * pieces <= ls_min(most, LS_MOST_PIECES))
        pieces *= 2;
    return pieces;
}

#endif
