#include "data/loader/feeder.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/locale.h"
#include "data/buffer.h"
#include "data/loader/reader.h"

#define NO_ROW INT64_MAX
#define STACK_BYTES (512 * LS_KIB)

typedef struct {
    ls_feeder *feeder;
    ls_reader *reader;
    pthread_t thread;
    bool started;
    int64_t row; /* the first of the block that it is reading, or NO_ROW */
} worker;

struct ls_feeder {
    ls_dataset *dataset;
    const ls_order *order;
    ls_pool pool;
    int rank;
    worker *workers;
    int worker_count;
    ls_buffer slots, ring; /* the ring holds int32: row r goes into slot ring[r % ring_size] */
    int64_t slot_count, slot_bytes, ring_size;
    int64_t given_back; /* the main thread's own count of rows that have a slot */

    pthread_mutex_t lock; /* guards what follows, and each worker's row */
    pthread_cond_t can_work, has_worked;
    bool running, closing;
    ls_row_window window;
    int64_t next_block;
    int64_t claimed; /* rows that workers have taken on */
    int64_t housed;  /* rows that have a slot */
    int64_t failed_row;
    ls_error failure;
};

static int workers_for(const ls_dataset *dataset, const ls_order *order) {
    /* HDF5 does one thing at a time, so only decoding, resizing and retouching gain from threads.
     */
    bool busy = dataset && (dataset->facts.photos || order->redrawn ||
                            !ls_same_size(dataset->stored_shape, order->form.shape));
    return busy ? (int)ls_max(1, ls_min(order->request.threads, order->most_rows)) : 1;
}

static int64_t slots_for(const ls_order *order) {
    if (order->resident) return order->most_rows;
    return ls_min(order->most_rows + order->most_rows / 16 + order->share, order->rows);
}

static ls_run_limits run_limits(const ls_dataset *dataset, const ls_order *order) {
    return (ls_run_limits){order->block_rows, dataset->targets ? order->block_rows : 0,
                           order->request.training};
}

int64_t ls_feeder_bytes(const ls_dataset *dataset, const ls_order *order) {
    const ls_sample_form *form = &order->form;
    int64_t reader = dataset ? ls_reader_bytes(dataset, run_limits(dataset, order))
                             : order->block_rows * (ls_slot_bytes(form) + 8);
    int64_t slots = slots_for(order), ring = (slots + order->most_rows) * LS_SIZEOF(int32_t);
    return ls_times(slots, ls_slot_bytes(form)) + ring + ls_window_bytes(order) +
           LS_HDF5_READER_BYTES + workers_for(dataset, order) * (reader + STACK_BYTES);
}

static int32_t *ring_entry(const ls_feeder *self, int64_t row) {
    return (int32_t *)self->ring.bytes + row % self->ring_size;
}

static char *slot_of(const ls_feeder *self, int64_t row) {
    return self->slots.bytes + *ring_entry(self, row) * self->slot_bytes;
}

/* The lock is held. Returns false if there is nothing left to read. */
static bool claim(ls_row_block *block, ls_feeder *self) {
    while (self->running && self->failed_row == NO_ROW) {
        if (self->next_block == self->window.count) {
            self->next_block = 0;
            if (!ls_window_advance(&self->window, self->order)) return false;
        }
        *block = self->window.blocks[self->next_block++];
        if (block->reader == self->rank) return true;
    }
    return false;
}

/* Returns false if the rows are no longer wanted. */
static bool await_slots(ls_feeder *self, int64_t end) {
    pthread_mutex_lock(&self->lock);
    while (self->running && self->housed < end)
        pthread_cond_wait(&self->can_work, &self->lock);
    bool wanted = self->running;
    pthread_mutex_unlock(&self->lock);
    return wanted;
}

static int read_block(const worker *me, const ls_row_block *block, uint64_t key, ls_error *err) {
    ls_feeder *self = me->feeder;
    bool targets = self->dataset->targets != LS_NO_TARGETS;
    int64_t target_offset = ls_target_offset(&self->order->form);
    LS_TRY(ls_fetch_inputs(me->reader, block->first, block->rows, err));
    if (targets) LS_TRY(ls_fetch_labels(me->reader, block->first, block->rows, err));
    if (!await_slots(self, me->row + block->rows)) return 0;
    for (int64_t i = 0; i < block->rows; i++) {
        char *slot = slot_of(self, me->row + i);
        int64_t sample = block->first + i;
        LS_TRY(ls_take_input(slot, me->reader, sample, key, err));
        if (targets) LS_TRY(ls_take_target(slot + target_offset, me->reader, sample, err));
    }
    return 0;
}

static void *work(void *context) {
    LS_USE_C_LOCALE;
    worker *me = context;
    ls_feeder *self = me->feeder;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        ls_row_block block;
        if (!claim(&block, self)) {
            pthread_cond_wait(&self->can_work, &self->lock);
            continue;
        }
        me->row = self->claimed;
        self->claimed += block.rows;
        uint64_t key = self->window.next.key;
        pthread_mutex_unlock(&self->lock);
        ls_error err;
        int status = read_block(me, &block, key, &err);
        pthread_mutex_lock(&self->lock);
        if (status && me->row < self->failed_row) {
            self->failed_row = me->row;
            self->failure = err;
        }
        me->row = NO_ROW;
        pthread_cond_signal(&self->has_worked);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* Signals are for the main thread. */
static int start_thread(worker *me, ls_error *err) {
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failure = pthread_create(&me->thread, &attributes, work, me);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    me->started = !failure;
    if (me->started) return 0;
    return LS_FAIL(err, "cannot start a thread to read the data: %s; lower threads",
                   strerror(failure));
}

int ls_feeder_open(ls_feeder **feeder, ls_dataset *dataset, const ls_order *order, ls_error *err) {
    ls_feeder *self = *feeder = malloc(sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to read the data");
    *self = (ls_feeder){.dataset = dataset,
                        .order = order,
                        .rank = ls_comm_rank(dataset->job->comm),
                        .slot_count = slots_for(order),
                        .slot_bytes = ls_slot_bytes(&order->form),
                        .ring_size = slots_for(order) + order->most_rows,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .can_work = PTHREAD_COND_INITIALIZER,
                        .has_worked = PTHREAD_COND_INITIALIZER};
    LS_TRY(ls_buffer_reserve(&self->slots, ls_times(self->slot_count, self->slot_bytes), err));
    LS_TRY(ls_buffer_reserve(&self->ring, self->ring_size * LS_SIZEOF(int32_t), err));
    LS_TRY(ls_window_open(&self->window, order, &self->pool, err));
    LS_TRY(LS_NEW(self->workers, workers_for(dataset, order), &self->pool, err));
    while (self->worker_count < workers_for(dataset, order)) {
        worker *me = &self->workers[self->worker_count++];
        *me = (worker){.feeder = self, .row = NO_ROW};
        LS_TRY(ls_reader_open(&me->reader, dataset, run_limits(dataset, order), err));
        LS_TRY(start_thread(me, err));
    }
    return 0;
}

void ls_feeder_close(ls_feeder *feeder) {
    if (!feeder) return;
    pthread_mutex_lock(&feeder->lock);
    feeder->running = false;
    feeder->closing = true;
    pthread_cond_broadcast(&feeder->can_work);
    pthread_mutex_unlock(&feeder->lock);
    for (int i = 0; i < feeder->worker_count; i++) {
        if (feeder->workers[i].started) pthread_join(feeder->workers[i].thread, NULL);
        ls_reader_close(feeder->workers[i].reader);
    }
    ls_buffer_free(&feeder->slots);
    ls_buffer_free(&feeder->ring);
    ls_pool_free(&feeder->pool);
    free(feeder);
}

/* The lock is held. */
static int64_t first_row_in_work(const ls_feeder *self) {
    int64_t row = NO_ROW;
    for (int i = 0; i < self->worker_count; i++)
        row = ls_min(row, self->workers[i].row);
    return row;
}

void ls_feeder_start(ls_feeder *feeder, ls_cursor cursor) {
    pthread_mutex_lock(&feeder->lock);
    feeder->running = false;
    pthread_cond_broadcast(&feeder->can_work);
    while (first_row_in_work(feeder) != NO_ROW)
        pthread_cond_wait(&feeder->has_worked, &feeder->lock);
    for (int32_t slot = 0; slot < feeder->slot_count; slot++)
        *ring_entry(feeder, slot) = slot;
    ls_window_reset(&feeder->window, cursor);
    feeder->housed = feeder->given_back = feeder->slot_count;
    feeder->next_block = feeder->claimed = 0;
    feeder->failed_row = NO_ROW;
    feeder->running = true;
    pthread_cond_broadcast(&feeder->can_work);
    pthread_mutex_unlock(&feeder->lock);
}

typedef struct {
    ls_feeder *feeder;
    int64_t end, reached;
    const ls_error *failure;
} vigil;

/* The lock is held. The first failure is known only when the rows before it have been read. */
static bool is_over(vigil *self) {
    const ls_feeder *feeder = self->feeder;
    int64_t reached = ls_min(feeder->claimed, first_row_in_work(feeder));
    if (reached > self->reached) ls_comm_pulse(feeder->dataset->job->comm);
    self->reached = reached;
    if (feeder->failed_row < ls_min(self->end, reached)) self->failure = &feeder->failure;
    return self->failure || reached >= self->end;
}

static int check_rows(bool *done, void *context, ls_error *err) {
    (void)err;
    vigil *self = context;
    ls_feeder *feeder = self->feeder;
    struct timespec until = ls_deadline_in(1);
    pthread_mutex_lock(&feeder->lock);
    while (!(*done = is_over(self)) &&
           !pthread_cond_clockwait(&feeder->has_worked, &feeder->lock, CLOCK_MONOTONIC, &until)) {
    }
    pthread_mutex_unlock(&feeder->lock);
    return 0;
}

int ls_feeder_await(const ls_error **failure, ls_feeder *feeder, int64_t end, ls_error *err) {
    vigil self = {.feeder = feeder, .end = end};
    LS_TRY(ls_comm_wait(feeder->dataset->job->comm, check_rows, &self, err));
    *failure = self.failure;
    return 0;
}

const char *ls_feeder_slot(const ls_feeder *feeder, int64_t row) {
    return slot_of(feeder, row);
}

void ls_feeder_give_back(ls_feeder *feeder, int64_t row) {
    if (!feeder->order->resident)
        *ring_entry(feeder, feeder->given_back++) = *ring_entry(feeder, row);
}

void ls_feeder_refill(ls_feeder *feeder) {
    if (feeder->order->resident) return;
    pthread_mutex_lock(&feeder->lock);
    feeder->housed = feeder->given_back;
    pthread_cond_broadcast(&feeder->can_work);
    pthread_mutex_unlock(&feeder->lock);
}
