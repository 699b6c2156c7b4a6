#include "data/pack/stage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/internals.h"
#include "data/pack/pack.h"
#include "data/pack/stream.h"

#define MOST_STAGED LS_GIB

static ls_model_hints hints_of(const ls_dataset_request *request) {
    const ls_sample_form *expected = request->expected;
    return (ls_model_hints){request->targets,
                            request->tokens,
                            expected && !request->tokens ? ls_sample_elements(expected->shape) : 0,
                            expected && expected->axes == 2,
                            request->columns,
                            request->resumes,
                            request->guide};
}

static int stage(const char **path, ls_pack_origins *origins, lockstep_job *job,
                 const ls_dataset_request *request, bool labelled, ls_pool *pool, ls_error *err) {
    const char *first = request->files.items[0];
    int64_t bytes = ls_bytes_to_pack(job, request->settings, request->files);
    if (bytes < 0) return 0;
    if (bytes > MOST_STAGED)
        return LS_REFUSE(err,
                         "%s: over %s is too much to convert at every start; convert it once with "
                         "lockstep pack, and name the result",
                         first, ls_bytes_text(MOST_STAGED).text);
    char *folder;
    LS_TRY(LS_PRINT(folder, pool, err, "%s/lockstep-XXXXXX", ls_scratch_folder()));
    if (!mkdtemp(folder))
        return LS_FAIL(err, "%s: cannot make a folder to convert %s in: %s; set TMPDIR", folder,
                       first, strerror(errno));
    ls_pack_order order = {request->settings,
                           request->files,
                           request->label_files,
                           .unlabelled = !labelled,
                           .keeps_shape = true,
                           .quiet = true,
                           .vocabulary = request->vocabulary,
                           .model = hints_of(request)};
    if (!labelled) order.labels.count = 0;
    int status = LS_PRINT(order.out, pool, err, "%s/%.200s.h5", folder, basename(first));
    if (!status) status = ls_pack(origins, job, &order, pool, err);
    if (status)
        rmdir(folder);
    else
        *path = order.out;
    return status;
}

static int list(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                ls_label_need need, ls_pool *pool, ls_error *err) {
    const char *path = NULL;
    ls_pack_origins origins = {0};
    bool packs = lockstep_job_rank(job) == 0 && request->files.count;
    LS_TRY(ls_comm_agree(
        job->comm,
        packs ? stage(&path, &origins, job, request, need != LS_LABELS_IGNORED, pool, err) : 0,
        err));
    LS_TRY(ls_comm_share_text(job->comm, &path, pool, err));
    if (path) LS_TRY(ls_comm_share_text(job->comm, &origins.inputs, pool, err));
    if (path) LS_TRY(ls_comm_share_text(job->comm, &origins.labels, pool, err));
    bool named = origins.files;
    if (path) LS_TRY(ls_comm_broadcast(job->comm, &named, sizeof named, 0, err));
    ls_catalog_request wish = {request->files, request->label_files, request->settings,
                               .labels = need, .staged = path,       .guide = request->guide};
    LS_TRY(ls_dataset_list(dataset, job, &wish, err));
    /* The origins are in the pool, so the dataset takes that over. */
    ls_pool_merge(&(*dataset)->pool, pool);
    (*dataset)->sample_files = origins.files;
    (*dataset)->named_by_origin = named;
    (*dataset)->facts.guide = (ls_guide){origins.inputs, .labels = origins.labels};
    return 0;
}

int ls_dataset_list_any(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                        bool labels_optional, ls_error *err) {
    ls_label_need need = labels_optional    ? LS_LABELS_OPTIONAL
                         : request->targets ? LS_LABELS_REQUIRED
                                            : LS_LABELS_IGNORED;
    ls_pool pool = {.spills = true};
    *dataset = NULL;
    int status = list(dataset, job, request, need, &pool, err);
    ls_pool_free(&pool);
    return status;
}

int ls_dataset_open_any(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                        ls_error *err) {
    LS_TRY(ls_dataset_list_any(dataset, job, request, false, err));
    return ls_dataset_settle(*dataset, request, err);
}
