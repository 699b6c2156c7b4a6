/* fit.h: finds the rungs that give up least and still fit the caps. All are collective. */
#ifndef LS_PLAN_FIT_H
#define LS_PLAN_FIT_H

#include "plan/ladders.h"

typedef struct {
    ls_rungs place;
    const ls_problem *also; /* a second problem that the same choices must fit, or NULL */
    ls_sharding also_shards;
    ls_comm *comm;
    /* At `place`, on the rank that fares worst: */
    int64_t bytes[LS_SIDES];
    int64_t excess; /* over the caps, or INT64_MAX if some kernel needs more workspace */
} ls_fit;

/* Moves to a rung of one ladder, with more workspace if some kernel then needs it. */
int ls_fit_try(ls_fit *fit, ls_ladder which, int rung, ls_error *err);
/* Gives things up, cheapest first, until there is no excess or nothing left to give. */
int ls_fit_shrink(ls_fit *fit, ls_error *err);
/* The same, and then takes back what it can, dearest first. */
int ls_fit_best(ls_fit *fit, ls_error *err);

#endif
