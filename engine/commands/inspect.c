/* inspect.c: the inspect command, for data, weights and ONNX files. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/locale.h"
#include "base/text.h"
#include "commands/describe.h"
#include "data/overview.h"
#include "data/pack/stage.h"
#include "data/shape.h"
#include "data/volume/volumes.h"

/* Safetensors start with a length of under 2^32, and then JSON. */
static bool holds_weights(const char *path) {
    unsigned char start[10] = {0};
    struct stat info;
    FILE *file = stat(path, &info) || !S_ISREG(info.st_mode) ? NULL : fopen(path, "rbe");
    bool whole = file && fread(start, sizeof start, 1, file) == 1;
    if (file) fclose(file);
    return ls_ends_with(path, ".safetensors") || ls_ends_with(path, ".index.json") ||
           (whole && !memcmp(start + 4, "\0\0\0\0{\"", 6));
}

static int inspect_samples(ls_reply *reply, ls_dataset **dataset, lockstep_job *job,
                           const ls_dataset_request *request, const ls_settings *settings,
                           ls_error *err) {
    ls_dataset_close(*dataset);
    LS_TRY(ls_dataset_list_any(dataset, job, request, true, err));
    return ls_give_overview(reply, *dataset, settings, err);
}

/* With no model to say, images that have masks are taken as such. With `patch`, they must be. But
 * folders named mask/ and bare/ may be classes. */
static int inspect_files(ls_reply *reply, ls_dataset **dataset, lockstep_job *job,
                         lockstep_strings files, const ls_settings *settings, ls_error *err) {
    const ls_data_settings *data = &settings->data;
    ls_dataset_request wish = {data, files, .label_files = data->train_labels}, masks = wish;
    masks.targets = LS_CLASS_TARGETS;
    masks.axes = data->patch.count > 1 ? data->patch.count : ls_layout_axes(data->layout);
    masks.least_axes = data->patch.count ? 1 : 2;
    masks.amounts = settings->training.loss.answer == LS_REAL_VALUES;
    masks.needs_classes = !settings->model.classes;
    int status = ls_volumes_open(dataset, job, &masks, err);
    const ls_volumes *volumes = ls_volumes_of(*dataset);
    if (!data->patch.count && !(volumes && volumes->seems_masked))
        return inspect_samples(reply, dataset, job, &wish, settings, err);
    if (!status) return ls_give_mask_overview(reply, *dataset, settings, err);
    if (data->patch.count) return status;
    if (inspect_samples(reply, dataset, job, &wish, settings, &(ls_error){0})) return status;
    ls_say(&job->log, LOCKSTEP_WARNING,
           "this is shown as a classifier would read it. As images with masks: %s", err->message);
    return 0;
}

static int inspect_data(lockstep_answer *answer, lockstep_job *job,
                        const lockstep_inspect_request *request, ls_error *err) {
    ls_pool pool = {0};
    ls_settings settings;
    ls_dataset *dataset = NULL;
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) status = ls_settings_read(&settings, NULL, NULL, request->overrides, &pool, err);
    if (!status) status = inspect_files(&reply, &dataset, job, request->files, &settings, err);
    ls_dataset_close(dataset);
    ls_pool_free(&pool);
    return ls_reply_close(&reply, status, err);
}

int lockstep_inspect(lockstep_answer *answer, lockstep_job *job,
                     const lockstep_inspect_request *request, lockstep_error *err) {
    LS_USE_C_LOCALE;
    *answer = (lockstep_answer){0};
    LS_TRY(ls_job_require_alone(job, "inspect", err));
    if (!request->files.count) return LS_REFUSE(err, "inspect needs a file");
    const char *path = request->files.items[0];
    bool is_onnx = ls_ends_with(path, ".onnx");
    if (!is_onnx && !holds_weights(path)) return inspect_data(answer, job, request, err);
    if (request->files.count > 1)
        return LS_REFUSE(err, "inspect takes one file of weights at a time");
    return is_onnx ? ls_describe_onnx(answer, path, &job->log, err)
                   : ls_describe_weights(answer, path, err);
}
