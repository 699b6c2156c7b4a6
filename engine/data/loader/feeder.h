/* feeder.h: threads that read this rank's blocks ahead of the step, and never communicate.
 *
 * Rows are counted in the order in which this rank reads them. Each goes into a slot that an
 * earlier row has given back, so the next window comes in while this one drains, and reading ahead
 * takes little more memory than one window.
 */
#ifndef LS_DATA_LOADER_FEEDER_H
#define LS_DATA_LOADER_FEEDER_H

#include "data/loader/order.h"

typedef struct ls_feeder ls_feeder;

/* A slot holds a sample's input and then, at this offset, its target. */
static inline int64_t ls_target_offset(const ls_sample_form *form) {
    return ls_round_up(ls_sample_bytes(form), 4);
}

static inline int64_t ls_slot_bytes(const ls_sample_form *form) {
    return ls_target_offset(form) + ls_target_bytes(form);
}

int64_t ls_feeder_bytes(const ls_dataset *dataset, const ls_order *order);
/* Sets `feeder` even if it fails, for closing. `order` must outlive it. */
int ls_feeder_open(ls_feeder **feeder, ls_dataset *dataset, const ls_order *order, ls_error *err);
void ls_feeder_close(ls_feeder *feeder); /* accepts NULL */

/* Forgets what it has read, and starts again with row 0 in the window at `cursor`. */
void ls_feeder_start(ls_feeder *feeder, ls_cursor cursor);
/* Waits until the rows before `end` have been read. If one of them could not be, it sets `failure`
 * and returns 0. */
int ls_feeder_await(const ls_error **failure, ls_feeder *feeder, int64_t end, ls_error *err);
const char *ls_feeder_slot(const ls_feeder *feeder, int64_t row);
/* The row's slot may be filled again after the next call of ls_feeder_refill. */
void ls_feeder_give_back(ls_feeder *feeder, int64_t row);
void ls_feeder_refill(ls_feeder *feeder);

#endif
