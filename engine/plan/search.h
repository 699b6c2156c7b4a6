/* search.h: chooses a plan within the caps, so that ranks and threads do not change the result. */
#ifndef LS_PLAN_SEARCH_H
#define LS_PLAN_SEARCH_H

#include "plan/plan.h"

typedef struct {
    ls_choices preferred; /* what it would have been with memory to spare */
    /* What these ranks would choose if no other number had to get their result. All zeros unless
     * that is something else, and fits. */
    ls_choices on_their_own;
    bool fits;
    bool resumes; /* so norm_group and shuffle_buffer are those of a checkpoint */
    /* If it does not fit: */
    int64_t enough_bytes[LS_SIDES]; /* caps under which it would, in whole MiB */
    int64_t norm_group_there;
    int enough_ranks;         /* the fewest ranks on which it would, or 0 */
    int ranks_for_norm_group; /* the same with the preferred one */
} ls_finding;

/* Collective. If nothing fits, that is no error: `plan` is then the smallest there is. A resumed
 * run passes its `earlier` choices, which are kept if they can be. Frees what `plan` held. */
int ls_plan_search(ls_plan *plan, ls_finding *finding, const ls_problem *problem,
                   const ls_choices *earlier, ls_comm *comm, ls_error *err);

#endif
