#include "kernels/cuda/jobs.h"

#include "kernels/cuda/needs.h"

_Static_assert(sizeof(ls_jobs) <= 4096, "older GPUs take 4 KiB of parameters");

static ls_reorder_job reorder_job(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    uint32_t taps = (uint32_t)ls_taps(desc);
    uint32_t filters = (uint32_t)desc->y.c, groups = (uint32_t)desc->conv.groups;
    if (ls_cuda_is_depthwise(desc))
        return (ls_reorder_job){
            arguments[LS_W], arguments[LS_REORDERED], filters, taps, taps, true};
    return (ls_reorder_job){arguments[LS_W],
                            arguments[LS_REORDERED],
                            filters * taps,
                            (uint32_t)desc->conv.channels / groups,
                            (uint32_t)desc->x.c / groups,
                            false};
}

static ls_accumulate_job accumulate_job(const ls_kernel_desc *desc,
                                        void *const arguments[LS_ROLES]) {
    return (ls_accumulate_job){arguments[LS_DW],
                               arguments[LS_CODES],
                               arguments[LS_CONTROL],
                               arguments[LS_SUMS],
                               arguments[LS_BOUNDS],
                               desc->sums.grid.width,
                               desc->sums.grid.columns != 0,
                               (uint32_t)desc->sums.grid.rows,
                               (uint32_t)desc->sums.rows.first,
                               (uint32_t)ls_length(desc->sums.rows)};
}

int ls_add_job(ls_jobs *jobs, const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
               ls_error *err) {
    if (jobs->count == LS_MOST_MERGED || (jobs->count && jobs->kind != desc->kind))
        return LS_FAIL(err, "it cannot share a launch with the kernels that are held");
    ls_job *job = &jobs->at[jobs->count++];
    int64_t values;
    if (desc->kind == LS_ACCUMULATE) {
        job->dtype = ls_dw_dtype(desc);
        job->accumulate = accumulate_job(desc, arguments);
        values = ls_length(desc->sums.rows) * desc->sums.grid.width;
    } else if (desc->kind == LS_NORM_COMMIT) {
        values = 2 * desc->x.c;
        job->commit = (ls_commit_job){arguments[LS_TALLY], arguments[LS_VERDICT],
                                      arguments[LS_RUNNING], (uint32_t)values, desc->norm.momentum};
    } else {
        job->dtype = ls_activation_dtype(desc->precision);
        job->reorder = reorder_job(desc, arguments);
        values = (int64_t)job->reorder.rows * job->reorder.reordered_width;
    }
    job->first_block = jobs->blocks;
    jobs->blocks += (uint32_t)ls_ceil_div(values, LS_BLOCK_ELEMENTS);
    jobs->kind = desc->kind;
    return 0;
}
