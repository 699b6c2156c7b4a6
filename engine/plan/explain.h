/* explain.h: a plan, in words and in JSON. */
#ifndef LS_PLAN_EXPLAIN_H
#define LS_PLAN_EXPLAIN_H

#include <jansson.h>
#include <stdio.h>

#include "base/text.h"
#include "plan/search.h"

typedef struct {
    const ls_problem *problem;
    const ls_plan *plan;
    const ls_finding *finding;
    const char *const *cap_origins; /* for each side */
} ls_explanation;

/* " slice=16.0 MiB", for a list of settings, or nothing if no layer is that large. */
ls_phrase ls_explain_slice(const ls_problem *problem, const ls_choices *choices);
void ls_explain_table(FILE *out, const ls_explanation *subject);
json_t *ls_explain_json(const ls_explanation *subject);
/* Says what was given up, and which ranks will idle. */
void ls_explain_aloud(const ls_log *log, const ls_explanation *subject);
/* For a plan that does not fit. Yields LOCKSTEP_NO_FIT, shared. */
int ls_explain_refusal(const ls_explanation *subject, ls_error *err);

#endif
