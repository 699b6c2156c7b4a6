/* overview.h: what `inspect` says of data. */
#ifndef LS_DATA_OVERVIEW_H
#define LS_DATA_OVERVIEW_H

#include "base/answer.h"
#include "data/dataset.h"

/* `dataset` has been listed, with optional labels. This does the rest of opening it. */
int ls_give_overview(ls_reply *reply, ls_dataset *dataset, const ls_settings *settings,
                     ls_error *err);
/* The same for images with masks, which are open but for their classes. */
int ls_give_mask_overview(ls_reply *reply, ls_dataset *dataset, const ls_settings *settings,
                          ls_error *err);

#endif
