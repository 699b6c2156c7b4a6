/* masks.h: a session whose model answers for each pixel: its data, its windows and its tiles. */
#ifndef LS_RUN_MASKS_H
#define LS_RUN_MASKS_H

#include "run/session.h"

/* Sets the setting `dense`, and refuses settings that do not go with it. Not collective. */
int ls_settle_density(ls_session *session, ls_error *err);
/* The number of spatial axes that the model or the config insists on, or 0. */
int ls_model_axes(const ls_session *session);
/* For a plan without data. Not collective. */
int ls_masks_assume(ls_session *session, ls_error *err);

/* These are collective. The first settles the classes, the split and the training windows. */
int ls_masks_open_training(ls_session *session, bool classes_given, ls_error *err);
int ls_masks_open_inference(ls_session *session, const ls_dataset_request *request, ls_error *err);
/* For an inference source that is set, and has the network's form so far. */
int ls_masks_settle_tile(ls_session *session, ls_error *err);

#endif
