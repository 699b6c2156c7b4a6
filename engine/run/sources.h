/* sources.h: what the files that open a session's data share. */
#ifndef LS_RUN_SOURCES_H
#define LS_RUN_SOURCES_H

#include "run/session.h"

/* ---- sources.c ---- */

static inline ls_targets ls_targets_of(const ls_settings *settings) {
    return settings->training.loss.answer == LS_ONE_CLASS ? LS_CLASS_TARGETS : LS_VALUE_TARGETS;
}

/* Collective: opens data for the network as it stands, and checks its labels. */
int ls_open_inference(ls_session *session, lockstep_strings files, ls_targets targets,
                      ls_guide guide, ls_error *err);
/* Makes the setting `shape` that of this form. */
int ls_set_shape(ls_session *session, const ls_sample_form *form, ls_error *err);
/* Collective: sets `parent`, if the starting weights or the checkpoint have metadata. */
int ls_read_parent(ls_session *session, ls_error *err);
bool ls_is_for_imagenet(const char *preset);
/* Collective: opens them on rank 0. */
int ls_open_weights(ls_session *session, const char *path, ls_error *err);

/* ---- recipe.c ---- */

int ls_check_sharding(const ls_memory_settings *memory, ls_error *err);
int ls_check_recipe(const ls_settings *settings, ls_error *err);
int ls_check_best_by(const ls_session *session, ls_error *err);
int ls_check_train_size(const ls_session *session, ls_error *err);
int ls_check_recipe_against_data(const ls_session *session, ls_error *err);

/* ---- scaling.c ---- */

int ls_check_normalization(const ls_session *session, ls_error *err);
/* Where the values that a model was trained on lay, as far as it says. */
int ls_spread_of_model(ls_spread *spread, const ls_metadata *metadata, ls_pool *pool,
                       ls_error *err);
/* Collective: refuses inference data in other units than the session's `units`, and has its
 * missing values filled in. */
int ls_meet_units(ls_session *session, ls_error *err);

#endif
