/* order.h: the order of an epoch, as a series of windows of blocks, and the rank that reads each.
 *
 * Shuffled blocks of several rows are *mixed*: the dataset is cut into strata, each window draws
 * one block from every stratum, and its rows are permuted. So each window is a fair sample of even
 * a sorted file. Otherwise blocks are *streamed*, permuted or in file order, and a window is just
 * as much as the ranks hold at once, which has no effect on the order.
 */
#ifndef LS_DATA_LOADER_ORDER_H
#define LS_DATA_LOADER_ORDER_H

#include "data/internals.h"
#include "data/loader/loader.h"

typedef struct {
    const ls_catalog *catalog; /* NULL if the dataset is imagined */
    const ls_dataset *dataset;
    ls_loader_request request;
    ls_sample_form form; /* as it is delivered */
    int ranks;
    int64_t rows, blocks, block_rows;
    bool shuffled, mixed;
    bool redrawn;        /* its readers augment, so no epoch has the samples of another */
    bool resident;       /* one window holds everything, so it is read once for all epochs */
    int64_t windows;     /* in an epoch, if mixed */
    int64_t most_blocks; /* in a window */
    int64_t most_rows;   /* that one rank holds of a window */
    int64_t share;       /* the most samples of a batch that one rank gets */
} ls_order;

/* `dataset` may be NULL, as for ls_loader_bytes. */
ls_order ls_order_for(const ls_dataset *dataset, const ls_sample_form *form,
                      const ls_loader_request *request, int ranks);
bool ls_in_subset(const ls_order *order, int64_t sample);

typedef struct {
    int64_t first, rows; /* samples */
    int64_t start;       /* rows before it in the window */
    int64_t held_before; /* those of them that its reader holds */
    int reader;
} ls_row_block;

/* How far an epoch has got. */
typedef struct {
    uint64_t key;     /* the epoch's */
    int64_t window;   /* the next one */
    int64_t block;    /* the next one, if streamed */
    int64_t position; /* rows in the windows so far */
} ls_cursor;

typedef struct {
    ls_cursor next;
    uint64_t key;
    ls_row_block *blocks;
    int64_t count, rows;
    int64_t *held;  /* rows, by rank */
    int64_t *turns; /* by audience */
} ls_row_window;

int64_t ls_window_bytes(const ls_order *order);
int ls_window_open(ls_row_window *window, const ls_order *order, ls_pool *pool, ls_error *err);
/* Empties the window, so that the one at `cursor` comes next. */
void ls_window_reset(ls_row_window *window, ls_cursor cursor);
/* Returns false at the end of the epoch. */
bool ls_window_advance(ls_row_window *window, const ls_order *order);
/* How many of its rows are in the subset. */
int64_t ls_window_samples(const ls_row_window *window, const ls_order *order);

typedef struct {
    int64_t sample;
    int64_t held_before; /* rows of the window that its reader reads before it */
    int reader;
} ls_whereabouts;

/* The row that comes at this place in the window. */
ls_whereabouts ls_window_row(const ls_row_window *window, const ls_order *order, int64_t place);

#endif
