/* own_files.h: tells the files that a run wrote from a user's of the same name, by how they begin.
 * One that was cut short counts too, as a run may have been killed while writing it. */
#ifndef LS_TRAIN_OWN_FILES_H
#define LS_TRAIN_OWN_FILES_H

#include "model/safetensors.h"

bool ls_is_own_model(const char *path);
bool ls_is_own_metrics(const char *path);
bool ls_is_own_summary(const char *path);
bool ls_is_own_trace(const char *path);

/* Whether a whole model has other weights than those in `checkpoint` from the tensor `first` on. */
bool ls_has_other_weights(const char *path, const ls_tensor_file *checkpoint, const char *first);

#endif
