/* target_units.h: `scale_targets`. The network learns standardized values, and whatever leaves it,
 * as an answer or as a weight, is turned into the data's units. */
#ifndef LS_RUN_TARGET_UNITS_H
#define LS_RUN_TARGET_UNITS_H

#include "run/session.h"

/* Resolves the setting, and gives the problem its `target_scales`. Not collective. */
int ls_settle_target_units(ls_session *session, ls_error *err);
/* For the rank that has the starting weights open: sets the problem's `renews_last_layer`. */
int ls_check_starting_units(ls_session *session, ls_error *err);

/* These change nothing in a problem without those. `values` are that span of the parameter. */
void ls_to_data_units(float *values, const ls_problem *problem, const ls_parameter *parameter,
                      ls_span span);
void ls_to_standard_units(float *values, const ls_problem *problem, const ls_parameter *parameter,
                          ls_span span);
void ls_scores_to_data_units(float *scores, int64_t count, const ls_problem *problem);

#endif
