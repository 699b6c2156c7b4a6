/* pictures.h: what the report shows of single validation samples, for summary.json. */
#ifndef LS_TRAIN_PICTURES_H
#define LS_TRAIN_PICTURES_H

#include "eval/masks.h"

/* These set "previews", of masks, and "mistakes". They are for rank 0. */
int ls_add_previews(json_t *summary, const ls_previews *previews, const ls_session *session,
                    ls_error *err);
void ls_add_mistakes(json_t *summary, const ls_mistakes *mistakes, const ls_session *session);

#endif
