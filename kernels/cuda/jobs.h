/* jobs.h: small kernels of one kind, many to a launch.
 *
 * A job holds only what its kernel reads of a descriptor, so that all of a launch's jobs fit in its
 * parameters, and a recorded graph needs no table in device memory.
 */
#ifndef LS_KERNELS_CUDA_JOBS_H
#define LS_KERNELS_CUDA_JOBS_H

#include "kernels/backend.h"
#include "kernels/tally.h"

#ifdef __cplusplus
extern "C" {
#endif

/* W is [rows][real_width]. REORDERED is that padded to reordered_width, or else turned over. */
typedef struct {
    const float *weights;
    void *reordered;
    uint32_t rows, real_width, reordered_width, turns_over;
} ls_reorder_job;

typedef struct {
    const void *gradient;
    const uint8_t *codes;
    const ls_control *control;
    uint32_t *sums;
    uint8_t *bounds;
    int64_t width; /* a grid and a span of its rows, in the room of a grid */
    uint32_t has_columns, all_rows, first_row, rows;
} ls_accumulate_job;

typedef struct {
    const ls_tally *tally;
    const ls_verdict *verdict;
    float *running;
    uint32_t values;
    float momentum;
} ls_commit_job;

typedef struct {
    uint32_t first_block;
    ls_dtype dtype; /* of REORDERED or DW */
    union {
        ls_reorder_job reorder;
        ls_accumulate_job accumulate;
        ls_commit_job commit;
    };
} ls_job;

typedef struct {
    ls_kernel_kind kind;
    uint32_t count, blocks;
    ls_job at[LS_MOST_MERGED];
} ls_jobs;

/* Each block of a job takes LS_BLOCK_ELEMENTS values. */
int ls_add_job(ls_jobs *jobs, const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
               ls_error *err);

typedef void ls_jobs_entry(ls_jobs jobs);
ls_jobs_entry *ls_cuda_jobs_entry(ls_kernel_kind kind);

#ifdef __cplusplus
}
#endif

#endif
