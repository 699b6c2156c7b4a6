/* stage.h: a dataset from anything that pack reads. */
#ifndef LS_DATA_PACK_STAGE_H
#define LS_DATA_PACK_STAGE_H

#include "data/dataset.h"

/* As ls_dataset_open. If rank 0 finds CSV, IDX, .npy or CIFAR files, it first packs them into a
 * temporary file, which lasts until the dataset is closed. */
int ls_dataset_open_any(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                        ls_error *err);
/* The same for ls_dataset_list. */
int ls_dataset_list_any(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                        bool labels_optional, ls_error *err);

#endif
