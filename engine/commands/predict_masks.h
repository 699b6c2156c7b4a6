/* predict_masks.h: lockstep_predict, for a model that answers for each pixel. */
#ifndef LS_COMMANDS_PREDICT_MASKS_H
#define LS_COMMANDS_PREDICT_MASKS_H

#include "run/session.h"

/* Collective. The session has its model and its data, and is not started. */
int ls_predict_masks(ls_session *session, const char *path, ls_error *err);

#endif
