/* previews.h: a few inputs beside their true and predicted masks, as pictures for summary.json. */
#ifndef LS_TRAIN_PREVIEWS_H
#define LS_TRAIN_PREVIEWS_H

#include "eval/masks.h"
#include "run/session.h"

/* Sets the summary's "previews". Not collective. */
int ls_add_previews(json_t *summary, const ls_previews *previews, const ls_session *session,
                    ls_error *err);

#endif
