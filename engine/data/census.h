/* census.h: a pass over every label of a dataset, each rank at its share. All are collective. */
#ifndef LS_DATA_CENSUS_H
#define LS_DATA_CENSUS_H

#include "data/loader/reader.h"

/* Is given each run of this rank's samples, once its labels are fetched. */
typedef int ls_label_visitor(void *context, ls_reader *reader, ls_span run, ls_error *err);
int ls_visit_labels(ls_dataset *dataset, ls_label_visitor *visit, void *context, ls_error *err);

/* The distinct class labels, less the ignored one, with their counts and first samples. It also
 * sets what the dataset knows of its labels: their digest and order, and which are ignored. */
int ls_take_census(ls_lexicon *labels, ls_dataset *dataset, ls_pool *pool, ls_error *err);

/* Whether there is no room to read them (room.h), which is then so on every rank. */
bool ls_labels_are_skimmed(const ls_dataset *dataset);

#endif
