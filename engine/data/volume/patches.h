/* patches.h: the windows that a rank trains on, which a thread reads one batch ahead.
 *
 * Each is a function of the seed, the epoch and its place in that, so no rank needs another.
 */
#ifndef LS_DATA_VOLUME_PATCHES_H
#define LS_DATA_VOLUME_PATCHES_H

#include "data/loader/loader.h"

typedef struct ls_patcher ls_patcher;

/* These are as the loader's own. `augment` may be NULL. */
int64_t ls_patcher_bytes(const ls_sample_form *form, const ls_augment_settings *augment,
                         const ls_loader_request *request, int ranks);
int ls_patcher_open(ls_patcher **patcher, ls_dataset *dataset, const ls_loader_request *request,
                    ls_error *err);
void ls_patcher_close(ls_patcher *patcher);
void ls_patcher_seek(ls_patcher *patcher, int64_t epoch, int64_t batch);
int ls_patcher_next(ls_batch *batch, ls_patcher *patcher, ls_error *err);

#endif
