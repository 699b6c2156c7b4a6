/* loader.c: take each batch out of the windows, and send its samples to the ranks that run them.
 *
 * Every rank works out every sample's reader and runner, so nothing but samples is sent. They go in
 * rounds of one message for each pair of ranks. A round ends with the batch, with the window, or
 * when some rank's outbox is full.
 */
#include "data/loader/loader.h"

#include <stdlib.h>
#include <string.h>

#include "data/buffer.h"
#include "data/loader/feeder.h"
#include "data/loader/warp.h"
#include "data/volume/patches.h"
#include "data/volume/tiles.h"
#include "kernels/random.h"

/* A sample that this rank sends or receives. */
typedef struct {
    int peer;
    int64_t index; /* the feeder's row if it goes out, or its place in the batch if it comes in */
} transfer;

typedef struct {
    transfer *transfers;
    int64_t count;
    ls_buffer slots; /* each peer's together */
    int64_t *next;   /* by peer: the next of its slots */
    ls_piece *pieces;
    int64_t piece_count;
} mailbox;

struct ls_loader {
    ls_patcher *patcher; /* for images with masks, one of these two does all the work */
    ls_tiler *tiler;

    ls_dataset *dataset;
    ls_comm *comm;
    int rank;
    ls_pool pool;
    ls_order order;
    ls_feeder *feeder;
    bool fed;                /* the feeder has been started */
    const ls_error *failure; /* the feeder's, or the next */
    ls_error change;
    bool checked; /* the files, after a window was read */
    int64_t input_bytes, target_bytes, target_offset, slot_bytes;

    int64_t samples, position; /* in the epoch: all, and those delivered */
    int64_t to_skip;           /* samples between the start of the window and the batch sought */
    ls_row_window window;
    int64_t place;              /* in the window */
    int64_t first_row, end_row; /* the feeder's, of the window */

    mailbox outbox, inbox;
    int64_t *sent; /* in this round, by rank */
};

int64_t ls_loader_bytes(const ls_dataset *dataset, const ls_sample_form *form,
                        const ls_loader_request *request, int ranks) {
    /* Rows that are held out of the training data are in a dataset that is counted already. */
    int64_t own = dataset && request->training == dataset->trains ? ls_dataset_bytes(dataset) : 0;
    if (request->tile) return own + ls_tiler_bytes(dataset, request->tile, request);
    if (form->masked)
        return own +
               ls_patcher_bytes(form, dataset ? &dataset->settings->augment : NULL, request, ranks);
    ls_order order = ls_order_for(dataset, form, request, ranks);
    int64_t mail = ls_times(order.share, ls_slot_bytes(&order.form) + LS_SIZEOF(transfer)) +
                   ranks * (LS_SIZEOF(ls_piece) + 2 * LS_SIZEOF(int64_t));
    return own + ls_feeder_bytes(dataset, &order) + ls_window_bytes(&order) +
           (ranks > 1 ? 2 * mail : 0);
}

static int open_mailbox(mailbox *box, ls_loader *self, ls_error *err) {
    const ls_order *order = &self->order;
    LS_TRY(LS_NEW(box->transfers, order->share, &self->pool, err));
    LS_TRY(LS_NEW(box->next, order->ranks, &self->pool, err));
    LS_TRY(LS_NEW(box->pieces, order->ranks, &self->pool, err));
    return ls_buffer_reserve(&box->slots, ls_times(order->share, self->slot_bytes), err);
}

int ls_loader_open(ls_loader **loader, ls_dataset *dataset, const ls_loader_request *request,
                   ls_error *err) {
    ls_loader *self = *loader = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to load the data");
    if (request->tile) return ls_tiler_open(&self->tiler, dataset, request, err);
    if (dataset->volumes) return ls_patcher_open(&self->patcher, dataset, request, err);
    self->dataset = dataset;
    self->comm = dataset->job->comm;
    self->rank = ls_comm_rank(self->comm);
    self->order = ls_order_for(dataset, NULL, request, ls_comm_ranks(self->comm));
    const ls_sample_form *form = &self->order.form;
    self->input_bytes = ls_sample_bytes(form);
    self->target_bytes = dataset->targets ? ls_target_bytes(form) : 0;
    self->target_offset = ls_target_offset(form);
    self->slot_bytes = ls_slot_bytes(form);
    self->samples = ls_subset_samples(dataset, request->subset);
    if (request->training && dataset->settings->drop_last)
        self->samples -= self->samples % request->batch_size;
    self->position = self->samples;

    LS_TRY(ls_window_open(&self->window, &self->order, &self->pool, err));
    LS_TRY(LS_NEW(self->sent, self->order.ranks, &self->pool, err));
    if (self->order.ranks > 1) {
        LS_TRY(open_mailbox(&self->outbox, self, err));
        LS_TRY(open_mailbox(&self->inbox, self, err));
        LS_TRY(ls_comm_reserve_exchange(self->comm, self->order.ranks, err));
    }
    return ls_feeder_open(&self->feeder, dataset, &self->order, err);
}

void ls_loader_close(ls_loader *loader) {
    if (!loader) return;
    ls_patcher_close(loader->patcher);
    ls_tiler_close(loader->tiler);
    ls_feeder_close(loader->feeder);
    ls_buffer_free(&loader->outbox.slots);
    ls_buffer_free(&loader->inbox.slots);
    ls_pool_free(&loader->pool);
    free(loader);
}

ls_tiler *ls_loader_tiler(const ls_loader *loader) {
    return loader->tiler;
}

void ls_loader_seek(ls_loader *loader, int64_t epoch, int64_t batch) {
    if (loader->patcher) {
        ls_patcher_seek(loader->patcher, epoch, batch);
        return;
    }
    const ls_order *order = &loader->order;
    ls_row_window *window = &loader->window;
    ls_cursor cursor = {.key = ls_epoch_key(order->request.seed, epoch)};
    loader->position = ls_min(ls_times(batch, order->request.batch_size), loader->samples);
    if (loader->position == loader->samples) return;

    loader->to_skip = loader->position;
    ls_window_reset(window, cursor);
    while (loader->to_skip && ls_window_advance(window, order)) {
        int64_t samples = ls_window_samples(window, order);
        if (samples > loader->to_skip) break;
        loader->to_skip -= samples;
        cursor = window->next;
        ls_comm_pulse(loader->comm);
    }
    ls_window_reset(window, cursor);
    loader->place = loader->end_row = 0;
    loader->failure = NULL;
    if (!order->resident || !loader->fed) ls_feeder_start(loader->feeder, cursor);
    loader->fed = true;
}

/* HDF5 reads what has been cut off a file as zeros, so a window is checked before it is used. */
static int check_files(ls_loader *self) {
    const ls_row_window *window = &self->window;
    const ls_stamps *last = NULL;
    for (const ls_row_block *block = window->blocks; block < window->blocks + window->count;
         block++) {
        if (block->reader != self->rank) continue;
        const ls_stamps *stamps = ls_part_with_row(self->order.catalog, block->first)->stamps;
        if (stamps && stamps != last) LS_TRY(ls_stamps_check(stamps, &self->change));
        last = stamps;
    }
    self->checked = true;
    return 0;
}

static int enter_next_window(ls_loader *self, ls_error *err) {
    if (!ls_window_advance(&self->window, &self->order))
        return LS_FAIL(err, "the epoch ran out of samples early; this is a bug in Lockstep");
    self->place = 0;
    self->first_row = self->end_row;
    self->end_row += self->window.held[self->rank];
    LS_TRY(ls_feeder_await(&self->failure, self->feeder, self->end_row, err));
    bool in_memory = self->order.resident && self->checked;
    if (self->change.status || (!in_memory && check_files(self))) self->failure = &self->change;
    return 0;
}

/* The input kernel mirrors, shifts and cuts out after this. */
static void put_input(char *input, const ls_loader *self, int64_t sample, const char *slot) {
    const ls_augment_settings *augment = &self->dataset->settings->augment;
    const ls_sample_form *form = &self->order.form;
    ls_pose pose = {0};
    if (self->order.request.training && ls_warps(augment))
        pose = ls_draw_pose(augment, self->window.next.key, sample);
    pose.mirrored = false;
    if (!ls_moves(pose)) {
        memcpy(input, slot, (size_t)self->input_bytes);
        return;
    }
    ls_size size = ls_size_of(form);
    ls_pair plane = {size.at[LS_HEIGHT], size.at[LS_WIDTH]};
    int64_t together = form->planar ? 1 : form->shape.c;
    ls_warp(input, slot,
            &(ls_warping){size.at[LS_DEPTH] * form->shape.c / together, together, plane, plane,
                          form->stored, true},
            pose);
}

static void deliver(ls_batch *batch, const ls_loader *self, int64_t index, const char *slot) {
    put_input((char *)batch->inputs + index * self->input_bytes, self, batch->ids[index], slot);
    if (self->target_bytes)
        memcpy((char *)batch->targets + index * self->target_bytes, slot + self->target_offset,
               (size_t)self->target_bytes);
}

/* Delivers the samples that stay here, and lists those that come and go. `dealt` counts through
 * the whole batch. */
static void deal_round(ls_batch *batch, int64_t *dealt, ls_loader *self) {
    const ls_order *order = &self->order;
    int64_t micro_batch = order->request.micro_batch;
    memset(self->sent, 0, (size_t)order->ranks * sizeof *self->sent);
    self->outbox.count = self->inbox.count = 0;
    while (*dealt < batch->samples && self->place < self->window.rows) {
        ls_whereabouts at = ls_window_row(&self->window, order, self->place++);
        int64_t row = self->first_row + at.held_before;
        bool here = at.reader == self->rank, member = ls_in_subset(order, at.sample);
        if (!member || self->to_skip) {
            self->to_skip -= member;
            if (here) ls_feeder_give_back(self->feeder, row);
            continue;
        }
        int64_t micro = *dealt / micro_batch;
        int64_t index = micro / order->ranks * micro_batch + *dealt % micro_batch;
        int runner = (int)(micro % order->ranks);
        ++*dealt;
        if (runner == self->rank) batch->ids[index] = at.sample;
        if (here && runner == self->rank) {
            if (!self->failure) deliver(batch, self, index, ls_feeder_slot(self->feeder, row));
            ls_feeder_give_back(self->feeder, row);
        } else if (here) {
            self->outbox.transfers[self->outbox.count++] = (transfer){runner, row};
        } else if (runner == self->rank) {
            self->inbox.transfers[self->inbox.count++] = (transfer){at.reader, index};
        }
        if (at.reader != runner && ++self->sent[at.reader] == order->share) return;
    }
}

/* Gives each peer a stretch of the slots. */
static void address(mailbox *box, const ls_loader *self) {
    memset(box->next, 0, (size_t)self->order.ranks * sizeof *box->next);
    for (int64_t i = 0; i < box->count; i++)
        box->next[box->transfers[i].peer]++;
    box->piece_count = 0;
    int64_t first = 0;
    for (int peer = 0; peer < self->order.ranks; peer++) {
        int64_t count = box->next[peer];
        char *slots = box->slots.bytes + first * self->slot_bytes;
        if (count)
            box->pieces[box->piece_count++] = (ls_piece){peer, slots, count * self->slot_bytes};
        box->next[peer] = first;
        first += count;
    }
}

static char *next_slot(mailbox *box, const ls_loader *self, int peer) {
    return box->slots.bytes + box->next[peer]++ * self->slot_bytes;
}

static int exchange(ls_batch *batch, ls_loader *self, ls_error *err) {
    mailbox *out = &self->outbox, *in = &self->inbox;
    address(out, self);
    address(in, self);
    for (const transfer *sent = out->transfers; sent < out->transfers + out->count; sent++) {
        char *slot = next_slot(out, self, sent->peer);
        /* After a failure it sends zeros, which are a valid input and class. */
        if (self->failure)
            memset(slot, 0, (size_t)self->slot_bytes);
        else
            memcpy(slot, ls_feeder_slot(self->feeder, sent->index), (size_t)self->slot_bytes);
        ls_feeder_give_back(self->feeder, sent->index);
    }
    LS_TRY(ls_comm_exchange(self->comm, out->pieces, out->piece_count, in->pieces, in->piece_count,
                            err));
    for (const transfer *got = in->transfers; got < in->transfers + in->count; got++)
        deliver(batch, self, got->index, next_slot(in, self, got->peer));
    return 0;
}

int ls_loader_next(ls_batch *batch, ls_loader *loader, ls_error *err) {
    if (loader->patcher) return ls_patcher_next(batch, loader->patcher, err);
    batch->samples = ls_min(loader->order.request.batch_size, loader->samples - loader->position);
    loader->position += batch->samples;
    for (int64_t dealt = 0; dealt < batch->samples;) {
        if (loader->place == loader->window.rows) LS_TRY(enter_next_window(loader, err));
        deal_round(batch, &dealt, loader);
        if (loader->outbox.count || loader->inbox.count) LS_TRY(exchange(batch, loader, err));
        ls_feeder_refill(loader->feeder);
    }
    if (!loader->failure) return 0;
    *err = *loader->failure;
    /* The run was found to fit, so it is the system that has failed, and no larger cap would help.
     */
    if (err->status == LOCKSTEP_NO_FIT) err->status = LOCKSTEP_FAILED;
    return err->status;
}
