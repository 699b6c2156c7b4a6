/* deliver.c: write down what a loader delivers to each rank, for the Python tests to check.
 *
 *   deliver OUT all|kept|held training|ordered none|classes|values [EPOCH:FIRST:END]...
 * [KEY=VALUE]...
 *
 * Each range of batches is sought and loaded in turn. Rank R's go to OUT.R, each as two counts (the
 * batch's and its own), the ids, the inputs and the targets. Rank 0 prints the facts as JSON.
 * `host` is the room for opening the data, whatever the program itself takes.
 */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/loader/loader.h"
#include "data/pack/stage.h"
#include "data/room.h"

typedef struct {
    lockstep_job *job;
    ls_pool pool;
    ls_settings settings;
    ls_targets targets;
    ls_dataset *dataset;
    ls_classes classes;
    ls_loader_request request;
    ls_loader *loader;
    ls_batch batch;
    FILE *out;
    json_t *facts;
} probe;

static void print_message(void *context, lockstep_level level, const char *line) {
    (void)context, (void)level;
    fprintf(stderr, "%s\n", line);
}

static int open_dataset(probe *self, ls_error *err) {
    const ls_data_settings *data = &self->settings.data;
    ls_dataset_request request = {data, data->train, data->train_labels, .targets = self->targets,
                                  .tokens = data->max_length > 0};
    LS_TRY(ls_dataset_open_any(&self->dataset, self->job, &request, err));
    if (self->targets == LS_VALUE_TARGETS)
        LS_TRY(ls_dataset_check_targets(self->dataset, false, err));
    if (self->targets == LS_CLASS_TARGETS)
        LS_TRY(ls_dataset_find_classes(&self->classes, self->dataset, self->settings.model.classes,
                                       err));
    ls_split split;
    return ls_dataset_choose_split(&split, self->dataset, self->settings.training.seed, err);
}

static int open_loader(probe *self, ls_error *err) {
    const ls_settings *settings = &self->settings;
    const ls_sample_form *form = &ls_dataset_describe(self->dataset)->form;
    ls_loader_request *request = &self->request;
    request->seed = settings->training.seed;
    request->batch_size = settings->training.batch_size;
    request->micro_batch = settings->training.micro_batch ? settings->training.micro_batch : 4;
    request->threads = (int)ls_max(settings->run.threads, 1);
    request->shuffle_buffer = settings->data.shuffle_buffer;
    if (!request->shuffle_buffer)
        request->shuffle_buffer =
            ls_shuffle_buffer_range(self->dataset, form, request->batch_size).preferred;
    int64_t most = ls_rank_samples(request->batch_size, request->micro_batch, 0,
                                   lockstep_job_ranks(self->job));
    LS_TRY(LS_NEW(self->batch.ids, most, &self->pool, err));
    if (!(self->batch.inputs = ls_pool_take(&self->pool, most, ls_sample_bytes(form), err)) ||
        !(self->batch.targets = ls_pool_take(&self->pool, most, ls_target_bytes(form), err)))
        return LOCKSTEP_NO_FIT;
    return ls_loader_open(&self->loader, self->dataset, request, err);
}

static ls_sample_form delivered_form(const probe *self) {
    ls_sample_form form = ls_dataset_describe(self->dataset)->form;
    return self->request.training ? ls_training_form(form, &self->settings.data) : form;
}

static int load_range(probe *self, const char *range, ls_error *err) {
    const ls_sample_form delivered = delivered_form(self), *form = &delivered;
    ls_batch *batch = &self->batch;
    char *rest;
    int64_t epoch = strtoll(range, &rest, 10), first = strtoll(rest + 1, &rest, 10);
    int64_t end = strtoll(rest + 1, NULL, 10);
    ls_loader_seek(self->loader, epoch, first);
    for (int64_t index = first; index < end; index++) {
        LS_TRY(ls_comm_agree(self->job->comm, ls_loader_next(batch, self->loader, err), err));
        if (!batch->samples) break;
        size_t mine =
            (size_t)ls_rank_samples(batch->samples, self->request.micro_batch,
                                    lockstep_job_rank(self->job), lockstep_job_ranks(self->job));
        fwrite((int64_t[]){batch->samples, (int64_t)mine}, sizeof(int64_t), 2, self->out);
        fwrite(batch->ids, sizeof *batch->ids, mine, self->out);
        fwrite(batch->inputs, (size_t)ls_sample_bytes(form), mine, self->out);
        fwrite(batch->targets, (size_t)ls_target_bytes(form), mine, self->out);
    }
    return 0;
}

static void set_number(json_t *object, const char *key, int64_t value) {
    json_object_set_new(object, key, json_integer(value));
}

static void note_dataset(const probe *self) {
    const ls_dataset_facts *facts = ls_dataset_describe(self->dataset);
    const ls_sample_form delivered = delivered_form(self), *form = &delivered;
    json_t *names = json_array(), *counts = json_array();
    for (int64_t i = 0; i < self->classes.count; i++) {
        if (self->classes.names) json_array_append_new(names, json_string(self->classes.names[i]));
        json_array_append_new(counts, json_integer(ls_dataset_class_counts(self->dataset)[i]));
    }
    char advice[2048];
    ls_loader_advice(advice, sizeof advice, self->dataset, &self->request);
    json_object_update_new(self->facts,
                           json_pack("{s[III] sb ss so so ss}", "shape", (json_int_t)form->shape.h,
                                     (json_int_t)form->shape.w, (json_int_t)form->shape.c, "planar",
                                     form->planar, "stored",
                                     form->stored == LS_U8    ? "u1"
                                     : form->stored == LS_U16 ? "u2"
                                     : form->stored == LS_I32 ? "i4"
                                                              : "f4",
                                     "names", names, "counts", counts, "advice", advice));
    set_number(self->facts, "spilled", ls_has_spilled());
    set_number(self->facts, "axes", form->axes);
    set_number(self->facts, "values", form->values);
    set_number(self->facts, "fingerprint", (int64_t)facts->fingerprint);
    set_number(self->facts, "planned",
               ls_loader_bytes(self->dataset, form, &self->request, lockstep_job_ranks(self->job)));
}

static int note_reading(probe *self, ls_error *err) {
    int64_t mine = ls_dataset_bytes_read(self->dataset), *all;
    LS_TRY(LS_NEW(all, lockstep_job_ranks(self->job), &self->pool, err));
    LS_TRY(ls_comm_gather_to_all(self->job->comm, all, &mine, sizeof mine, err));
    json_t *list = json_array();
    for (int rank = 0; rank < lockstep_job_ranks(self->job); rank++)
        json_array_append_new(list, json_integer(all[rank]));
    json_object_set_new(self->facts, "bytes_read", list);
    return 0;
}

static int note_moments(probe *self, ls_error *err) {
    ls_spread found;
    LS_TRY(ls_dataset_measure(&found, self->dataset, err));
    json_t *list = json_array();
    for (int c = 0; c < found.mean.count; c++)
        json_array_append_new(list, json_real(found.mean.items[c]));
    for (int c = 0; c < found.std.count; c++)
        json_array_append_new(list, json_real(ls_usable_std(found.std.items[c])));
    json_object_set_new(self->facts, "moments", list);
    return 0;
}

static int run(probe *self, int count, char **words, ls_error *err) {
    self->request.subset = *words[2] == 'a'   ? LS_ALL_SAMPLES
                           : *words[2] == 'k' ? LS_KEPT_SAMPLES
                                              : LS_HELD_OUT_SAMPLES;
    self->request.training = *words[3] == 't';
    self->targets = *words[4] == 'n'   ? LS_NO_TARGETS
                    : *words[4] == 'c' ? LS_CLASS_TARGETS
                                       : LS_VALUE_TARGETS;
    int keys = 5;
    while (keys < count && !strchr(words[keys], '='))
        keys++;
    lockstep_strings overrides = {(const char *const *)words + keys, count - keys};
    LS_TRY(ls_settings_read(&self->settings, NULL, NULL, overrides, &self->pool, err));
    char *path;
    LS_TRY(LS_PRINT(path, &self->pool, err, "%s.%d", words[1], lockstep_job_rank(self->job)));
    if (!(self->out = fopen(path, "wbe"))) return LS_FAIL(err, "cannot write %s", path);
    if (self->settings.memory.host) LS_TRY(ls_room_set(self->settings.memory.host, err));
    LS_TRY(open_dataset(self, err));
    LS_TRY(open_loader(self, err));
    for (int i = 5; i < keys; i++)
        LS_TRY(load_range(self, words[i], err));
    note_dataset(self);
    LS_TRY(note_reading(self, err));
    return note_moments(self, err);
}

int main(int count, char **words) {
    probe self = {.facts = json_object()};
    ls_error err;
    int status =
        lockstep_job_open(&self.job, &(lockstep_job_options){.on_message = print_message}, &err);
    if (!status)
        status = count < 5 ? LS_REFUSE(&err, "too few words") : run(&self, count, words, &err);
    bool speaks = !self.job || !lockstep_job_rank(self.job);
    if (status && (speaks || !err.shared)) fprintf(stderr, "error: %s\n", err.message);
    if (status && self.job && !err.shared) lockstep_job_abort(self.job, status);
    if (!status && speaks) json_dumpf(self.facts, stdout, 0);
    if (self.out) fclose(self.out);
    json_decref(self.facts);
    ls_loader_close(self.loader);
    ls_dataset_close(self.dataset);
    ls_pool_free(&self.pool);
    lockstep_job_close(self.job);
    return status;
}
