/* predictions.h: predict's output, streamed by one rank to a CSV, HDF5 or NumPy file. */
#ifndef LS_DATA_PREDICTIONS_H
#define LS_DATA_PREDICTIONS_H

#include "data/dataset.h"

#define LS_NOT_FINITE_TEXT                                                                      \
    "the model's outputs are NaN or infinite; if its training diverged, train it again with a " \
    "lower learning_rate, and otherwise look for huge values in the inputs"

typedef struct ls_predictions ls_predictions;

bool ls_predictions_are_hdf5(const char *path);

/* `classes` is NULL where the targets are values. Sets `predictions` even if it fails, for closing.
 */
int ls_predictions_open(ls_predictions **predictions, const char *path, const ls_dataset *dataset,
                        ls_subset subset, const ls_classes *classes, int64_t outputs,
                        ls_error *err);
/* The most memory that it takes, whatever the number of rows. */
int64_t ls_predictions_bytes(const ls_predictions *predictions);
/* The next `count` samples' probabilities or values, `outputs` for each. */
int ls_predictions_append(ls_predictions *predictions, const float *rows, int64_t count,
                          ls_error *err);
int ls_predictions_publish(ls_predictions *predictions, ls_error *err);
/* Removes the file unless it was published. Accepts NULL. */
void ls_predictions_close(ls_predictions *predictions);

#endif
