#include "data/volume/patches.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/locale.h"
#include "comm/thread.h"
#include "data/internals.h"
#include "data/loader/permutation.h"
#include "data/loader/warp.h"
#include "data/volume/stack.h"

struct ls_patcher {
    ls_dataset *dataset;
    ls_loader_request request;
    int64_t length; /* of an epoch */
    ls_pair margin; /* around a window, that a rotation may bring in */
    ls_buffer inputs, targets, ids, unwarped;
    pthread_t thread;
    bool started;

    /* These are the thread's while it is busy. */
    uint64_t key;
    int64_t position; /* of the batch that is read */
    int64_t dealt;    /* places in the epoch's shuffle that are behind, held-out ones too */
    ls_error failure;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool busy, closing;
    atomic_bool cancelled;
    atomic_int_least64_t progress;
};

static ls_pair margin_for(ls_size window, const ls_augment_settings *augment) {
    if (!augment || augment->rotate == 0) return (ls_pair){0};
    double h = (double)window.at[LS_HEIGHT], w = (double)window.at[LS_WIDTH];
    return (ls_pair){(int64_t)((hypot(h, w) - h) / 2) + 2, (int64_t)((hypot(h, w) - w) / 2) + 2};
}

static ls_box with_margin(ls_box box, ls_pair margin) {
    const int64_t each[LS_SPACE_AXES] = {0, margin.h, margin.w};
    LS_EACH_AXIS(k) {
        box.start.at[k] -= each[k];
        box.size.at[k] += 2 * each[k];
    }
    return box;
}

static int64_t unwarped_bytes(const ls_sample_form *form, const ls_augment_settings *augment) {
    if (!augment || !(augment->flip || ls_warps(augment))) return 0;
    ls_size window = ls_size_of(form);
    ls_box read = with_margin((ls_box){.size = window}, margin_for(window, augment));
    return ls_times(ls_volume_of(read.size), 4 * ls_max(form->shape.c, form->values));
}

static int64_t share_of(const ls_loader_request *request, int ranks) {
    return ls_rank_samples(request->batch_size, request->micro_batch, 0, ranks);
}

int64_t ls_patcher_bytes(const ls_sample_form *form, const ls_augment_settings *augment,
                         const ls_loader_request *request, int ranks) {
    return ls_times(share_of(request, ranks), ls_sample_bytes(form) + ls_target_bytes(form) + 8) +
           unwarped_bytes(form, augment) + LS_THREAD_STACK_BYTES;
}

/* ---- Where a window lies ---- */

typedef struct {
    int64_t sample;
    ls_box box;
} window;

/* Any pixel of the samples that are kept, or any labelled one. Gives its place in its sample. */
static ls_size draw_pixel(int64_t *sample, const ls_dataset *dataset, uint64_t key, bool labelled) {
    const ls_volumes *volumes = dataset->volumes;
    for (int64_t attempt = 0;; attempt++) {
        int64_t pixel =
            ls_below(key, attempt, labelled ? volumes->foreground_count : volumes->pixels);
        if (labelled) pixel = volumes->foreground[pixel];
        ls_size at = ls_locate_pixel(sample, volumes, pixel);
        if (!ls_volumes_hold_out(dataset, *sample)) return at;
    }
}

/* A sample that is too short lies in the middle. */
static int64_t any_start(uint64_t key, int axis, int64_t room, bool slides, int64_t overhang) {
    if (room < 0 || !slides) return room / 2 - overhang + ls_below(key, axis, 2 * overhang + 1);
    return ls_below(key, axis, room + 2 * overhang + 1) - overhang;
}

static window place_window(const ls_patcher *self, int64_t sample, int64_t position) {
    const ls_dataset *dataset = self->dataset;
    const ls_volumes *volumes = dataset->volumes;
    const ls_augment_settings *augment = &dataset->settings->augment;
    uint64_t key = ls_key(self->key, LS_FOR_PATCHES, position);
    double share = dataset->settings->foreground;
    bool labelled = floor((double)(position + 1) * share) > floor((double)position * share);
    window made = {sample, .box.size = ls_size_of(&dataset->facts.form)};
    ls_size at = {0};
    if (volumes->draws_patches)
        at = draw_pixel(&made.sample, dataset, ls_random(key, -1), labelled);
    ls_size whole = ls_stack_with_sample(volumes, made.sample)->size;
    const int64_t *side = made.box.size.at;
    int64_t reach =
        ls_min(side[LS_HEIGHT], side[LS_WIDTH]) / 4; /* so no rotation loses the pixel */
    LS_EACH_AXIS(k) {
        int64_t room = whole.at[k] - side[k], *start = &made.box.start.at[k];
        bool in_plane = k == LS_WIDTH || (k == LS_HEIGHT && volumes->axes > 1);
        if (!labelled)
            *start = any_start(key, k, room, volumes->draws_patches,
                               in_plane ? augment->crop_padding : 0);
        else if (in_plane && augment->rotate > 0)
            *start = at.at[k] - side[k] / 2 - reach + ls_below(key, k, 2 * reach + 1);
        else
            *start =
                room < 0 ? room / 2 : ls_min(ls_max(at.at[k] - ls_below(key, k, side[k]), 0), room);
    }
    return made;
}

/* Without patches, an epoch has each sample once. */
static int64_t next_sample(ls_patcher *self) {
    const ls_dataset *dataset = self->dataset;
    for (uint64_t key = ls_random(self->key, LS_FOR_SAMPLE_ORDER);
         !dataset->volumes->draws_patches;) {
        int64_t place = self->dealt++;
        int64_t sample =
            dataset->settings->shuffle ? ls_permute(key, place, dataset->facts.samples) : place;
        if (!ls_volumes_hold_out(dataset, sample)) return sample;
    }
    return 0;
}

/* ---- Reading ---- */

static int read_window(ls_patcher *self, int64_t slot, window at, ls_pose pose, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    const ls_sample_form *form = &dataset->facts.form;
    float *inputs = (float *)(self->inputs.bytes + slot * ls_sample_bytes(form));
    void *targets = self->targets.bytes + slot * ls_target_bytes(form);
    if (!ls_moves(pose)) {
        LS_TRY(ls_read_inputs(inputs, dataset, at.sample, at.box, err));
        return ls_read_targets(targets, dataset, at.sample, at.box, err);
    }
    ls_box read = with_margin(at.box, self->margin);
    ls_warping how = {read.size.at[LS_DEPTH],
                      form->shape.c,
                      {read.size.at[LS_HEIGHT], read.size.at[LS_WIDTH]},
                      {at.box.size.at[LS_HEIGHT], at.box.size.at[LS_WIDTH]},
                      LS_F32,
                      true};
    LS_TRY(ls_read_inputs((float *)self->unwarped.bytes, dataset, at.sample, read, err));
    ls_warp(inputs, self->unwarped.bytes, &how, pose);
    how.channels = ls_max(form->values, 1);
    how.dtype = form->values ? LS_F32 : LS_I32;
    how.blends = false;
    LS_TRY(ls_read_targets(self->unwarped.bytes, dataset, at.sample, read, err));
    ls_warp(targets, self->unwarped.bytes, &how, pose);
    return 0;
}

static int64_t batch_samples(const ls_patcher *self) {
    return ls_min(self->request.batch_size, self->length - self->position);
}

static int read_batch(ls_patcher *self, ls_error *err) {
    const ls_dataset *dataset = self->dataset;
    int rank = ls_comm_rank(dataset->job->comm), ranks = ls_comm_ranks(dataset->job->comm);
    for (int64_t i = 0, slot = 0; i < batch_samples(self) && !self->cancelled; i++) {
        int64_t sample = next_sample(self), position = self->position + i;
        if (i / self->request.micro_batch % ranks != rank) continue;
        ((int64_t *)self->ids.bytes)[slot] = position;
        LS_TRY(read_window(self, slot++, place_window(self, sample, position),
                           ls_draw_pose(&dataset->settings->augment, self->key, position), err));
        self->progress++;
    }
    return 0;
}

static void *work(void *context) {
    LS_USE_C_LOCALE;
    ls_patcher *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        if (!self->busy) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        self->failure.status = read_batch(self, &self->failure);
        pthread_mutex_lock(&self->lock);
        self->busy = false;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void set_flag(ls_patcher *self, bool *flag) {
    pthread_mutex_lock(&self->lock);
    *flag = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* ---- The main thread's side ---- */

int ls_patcher_open(ls_patcher **patcher, ls_dataset *dataset, const ls_loader_request *request,
                    ls_error *err) {
    ls_patcher *self = *patcher = malloc(sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to load the data");
    const ls_sample_form *form = &dataset->facts.form;
    const ls_augment_settings *augment = &dataset->settings->augment;
    int64_t length = ls_subset_samples(dataset, request->subset);
    if (dataset->settings->drop_last) length -= length % request->batch_size;
    *self = (ls_patcher){dataset,
                         *request,
                         length,
                         margin_for(ls_size_of(form), augment),
                         .position = length,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER};
    int64_t share = share_of(request, ls_comm_ranks(dataset->job->comm));
    LS_TRY(ls_buffer_reserve(&self->inputs, ls_times(share, ls_sample_bytes(form)), err));
    LS_TRY(ls_buffer_reserve(&self->targets, ls_times(share, ls_target_bytes(form)), err));
    LS_TRY(ls_buffer_reserve(&self->ids, share * LS_SIZEOF(int64_t), err));
    LS_TRY(ls_buffer_reserve(&self->unwarped, unwarped_bytes(form, augment), err));
    LS_TRY(ls_thread_start(&self->thread, work, self, err));
    self->started = true;
    return 0;
}

void ls_patcher_close(ls_patcher *patcher) {
    if (!patcher) return;
    patcher->cancelled = true;
    set_flag(patcher, &patcher->closing);
    if (patcher->started) pthread_join(patcher->thread, NULL);
    ls_buffer_free(&patcher->inputs);
    ls_buffer_free(&patcher->targets);
    ls_buffer_free(&patcher->ids);
    ls_buffer_free(&patcher->unwarped);
    free(patcher);
}

void ls_patcher_seek(ls_patcher *patcher, int64_t epoch, int64_t batch) {
    patcher->cancelled = true;
    pthread_mutex_lock(&patcher->lock);
    while (patcher->busy)
        pthread_cond_wait(&patcher->changed, &patcher->lock);
    pthread_mutex_unlock(&patcher->lock);
    patcher->cancelled = false;
    patcher->key = ls_epoch_key(patcher->request.seed, epoch);
    patcher->position = ls_min(ls_times(batch, patcher->request.batch_size), patcher->length);
    patcher->dealt = 0;
    for (int64_t i = 0; !patcher->dataset->volumes->draws_patches && i < patcher->position; i++)
        (void)next_sample(patcher);
    set_flag(patcher, &patcher->busy);
}

static int check_batch(bool *done, void *context, ls_error *err) {
    (void)err;
    ls_patcher *self = context;
    struct timespec until = ls_deadline_in(1);
    pthread_mutex_lock(&self->lock);
    if (self->busy)
        (void)pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &until);
    *done = !self->busy;
    pthread_mutex_unlock(&self->lock);
    if (atomic_exchange(&self->progress, 0)) ls_comm_pulse(self->dataset->job->comm);
    return 0;
}

int ls_patcher_next(ls_batch *batch, ls_patcher *patcher, ls_error *err) {
    ls_comm *comm = patcher->dataset->job->comm;
    const ls_sample_form *form = &patcher->dataset->facts.form;
    LS_TRY(ls_comm_wait(comm, check_batch, patcher, err));
    batch->samples = batch_samples(patcher);
    if (patcher->failure.status) {
        *err = patcher->failure;
        return err->status = err->status == LOCKSTEP_NO_FIT ? LOCKSTEP_FAILED : err->status;
    }
    int64_t mine = ls_rank_samples(batch->samples, patcher->request.micro_batch, ls_comm_rank(comm),
                                   ls_comm_ranks(comm));
    memcpy(batch->inputs, patcher->inputs.bytes, (size_t)(mine * ls_sample_bytes(form)));
    memcpy(batch->targets, patcher->targets.bytes, (size_t)(mine * ls_target_bytes(form)));
    memcpy(batch->ids, patcher->ids.bytes, (size_t)mine * sizeof *batch->ids);
    patcher->position += batch->samples;
    set_flag(patcher, &patcher->busy);
    return 0;
}
