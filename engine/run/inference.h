/* inference.h: the forward pass alone, over a dataset or a batch. */
#ifndef LS_RUN_INFERENCE_H
#define LS_RUN_INFERENCE_H

#include "run/runner.h"

/* Leaves `count` rows of scores in the runner's LS_FOR_SCORES. Collective only if the weights are
 * sharded. */
int ls_infer(ls_runner *runner, const ls_batch *batch, int64_t count, ls_error *err);
int ls_infer_rehearse(ls_runner *runner, ls_error *err);

/* Collective: fails on all ranks if one has this `status`, or has been asked to stop. */
int ls_agree_to_go_on(ls_comm *comm, const ls_log *log, int status, ls_error *err);

/* Is given each batch on every rank, after its `mine` samples are scored. It may communicate. */
typedef int ls_score_reader(void *context, ls_runner *runner, const ls_batch *batch, int64_t mine,
                            ls_error *err);

/* Collective. Returns LOCKSTEP_STOPPED if some rank is asked to stop. */
int ls_infer_all(ls_runner *runner, ls_loader *loader, ls_log *log, const char *task,
                 ls_score_reader *reader, void *context, ls_error *err);

#endif
