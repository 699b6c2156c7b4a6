/* read_epoch.c: one shuffled epoch of the loader alone, for bench/reader.
 *
 *   read_epoch KEY=VALUE...   prints the samples, and the processor seconds of all its threads
 */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "data/loader/loader.h"

typedef struct {
    lockstep_job *job;
    ls_pool pool;
    ls_settings settings;
    ls_dataset *dataset;
    ls_loader *loader;
} bench;

static int prepare(bench *self, lockstep_strings overrides, ls_error *err) {
    const ls_data_settings *data = &self->settings.data;
    ls_classes classes;
    LS_TRY(lockstep_job_open(&self->job, NULL, err));
    LS_TRY(ls_settings_read(&self->settings, NULL, NULL, overrides, &self->pool, err));
    ls_dataset_request files = {data, data->train, .targets = LS_CLASS_TARGETS};
    LS_TRY(ls_dataset_open(&self->dataset, self->job, &files, err));
    LS_TRY(ls_dataset_find_classes(&classes, self->dataset, 0, err));
    int64_t size = self->settings.training.batch_size, buffer = data->shuffle_buffer;
    if (!buffer) buffer = ls_shuffle_buffer_range(self->dataset, NULL, size).preferred;
    ls_loader_request request = {.training = true,
                                 .shuffle_buffer = buffer,
                                 .batch_size = size,
                                 .micro_batch = size,
                                 .threads = 1};
    return ls_loader_open(&self->loader, self->dataset, &request, err);
}

static int time_epoch(bench *self, ls_error *err) {
    const ls_sample_form *form = &ls_dataset_describe(self->dataset)->form;
    int64_t size = self->settings.training.batch_size, samples = 0;
    ls_batch batch = {.inputs = ls_pool_take(&self->pool, size, ls_sample_bytes(form), err),
                      .targets = ls_pool_take(&self->pool, size, ls_target_bytes(form), err)};
    if (!batch.inputs || !batch.targets) return err->status;
    LS_TRY(LS_NEW(batch.ids, size, &self->pool, err));
    clock_t started = clock();
    ls_loader_seek(self->loader, 0, 0);
    do {
        LS_TRY(ls_loader_next(&batch, self->loader, err));
        samples += batch.samples;
    } while (batch.samples);
    printf("%" PRId64 " %f\n", samples, (double)(clock() - started) / CLOCKS_PER_SEC);
    return 0;
}

int main(int count, char **words) {
    bench self = {0};
    ls_error err;
    int status =
        prepare(&self, (lockstep_strings){(const char *const *)words + 1, count - 1}, &err);
    if (!status) status = time_epoch(&self, &err);
    if (status) fprintf(stderr, "read_epoch: %s\n", err.message);
    ls_loader_close(self.loader);
    ls_dataset_close(self.dataset);
    ls_pool_free(&self.pool);
    lockstep_job_close(self.job);
    return status;
}
