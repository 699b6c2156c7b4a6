/* names.h: what the name of a dataset, or of an array in another container, says of it. */
#ifndef LS_DATA_HDF5_NAMES_H
#define LS_DATA_HDF5_NAMES_H

#include <stdbool.h>

/* x_train, train_images and data/train/x all belong to train. `name` starts with a slash. */
bool ls_name_belongs_to(const char *name, const char *part);
/* Whether they differ only in their groups, letter case, separators and side of a split. */
bool ls_names_agree(const char *a, const char *b);
/* Whether it says that these are the inputs, or the labels, and nothing of which ones: X_test and
 * labels do, but not depth or coarse_labels. */
bool ls_name_is_plain(const char *name, bool labels);

#endif
