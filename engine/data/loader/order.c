#include "data/loader/order.h"

#include <string.h>

#include "data/loader/permutation.h"
#include "data/loader/retouching.h"
#include "data/volume/volumes.h"

#define PREFERRED_BUFFER (256 * LS_MIB)
#define LEAST_BUFFER (4 * LS_MIB)
#define LEAST_STREAMED (512 * LS_KIB)
#define MOST_WINDOW_ROWS ((int64_t)1 << 29)
#define ASSUMED_ROWS ((int64_t)1 << 32)
enum { PREFERRED_BLOCKS = 256 };

int64_t ls_subset_samples(const ls_dataset *dataset, ls_subset subset) {
    return dataset->subset_samples[subset];
}

bool ls_dataset_includes(const ls_dataset *dataset, ls_subset subset, int64_t sample) {
    if (ls_is_ignored(dataset, sample)) return false;
    if (subset == LS_ALL_SAMPLES) return true;
    bool held = dataset->volumes ? ls_volumes_hold_out(dataset, sample)
                                 : ls_is_held_out(&dataset->split, sample);
    return held == (subset == LS_HELD_OUT_SAMPLES);
}

bool ls_in_subset(const ls_order *order, int64_t sample) {
    return ls_dataset_includes(order->dataset, order->request.subset, sample);
}

static ls_order extent_of(const ls_dataset *dataset, const ls_sample_form *form, bool training) {
    if (dataset) {
        const ls_catalog *catalog = &dataset->catalog;
        return (ls_order){catalog,
                          .rows = catalog->rows,
                          .blocks = catalog->blocks,
                          .block_rows = catalog->block_rows,
                          .dataset = dataset,
                          .form = ls_delivered_form(dataset, training)};
    }
    int64_t block_rows = ls_ceil_div(LS_BLOCK_BYTES, ls_sample_bytes(form));
    return (ls_order){.rows = ASSUMED_ROWS,
                      .blocks = ls_ceil_div(ASSUMED_ROWS, block_rows),
                      .block_rows = block_rows,
                      .form = *form};
}

/* A window is as large as its longest blocks would make it, unless all the rows fit. */
static int64_t blocks_that_fit(const ls_order *order, int64_t bytes, int64_t sample_bytes) {
    int64_t rows = ls_min(bytes / sample_bytes, MOST_WINDOW_ROWS);
    return rows >= order->rows ? order->blocks : ls_max(1, rows / order->block_rows);
}

ls_buffer_range ls_shuffle_buffer_range(const ls_dataset *dataset, const ls_sample_form *form,
                                        int64_t batch_size) {
    ls_order order = extent_of(dataset, form, true);
    int64_t sample = ls_sample_bytes(&order.form), block = ls_times(order.block_rows, sample);
    int64_t batches = ls_times(2 * batch_size, sample);
    if (order.block_rows == 1) return (ls_buffer_range){batches, batches};
    int64_t preferred = ls_max(ls_max(PREFERRED_BUFFER, batches), PREFERRED_BLOCKS * block);
    preferred = ls_min(preferred, ls_round_up(ls_times(order.rows, sample), LS_MIB));
    return (ls_buffer_range){preferred, ls_min(preferred, ls_max(LEAST_BUFFER, block))};
}

static bool all_see_all(const ls_order *order) {
    const ls_catalog *catalog = order->catalog;
    if (!catalog || catalog->ranks != order->ranks) return true; /* as far as can be known */
    return catalog->audience_count == 1 && catalog->audiences->count == order->ranks;
}

/* The most blocks of a mixed window that lie in the files of one audience. A stretch of files
 * gives a window one block for each stratum that it touches. */
static int64_t most_blocks_of(const ls_order *order, int audience) {
    const ls_catalog *catalog = order->catalog;
    int64_t strata = 0, last = -1;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        if (part->audience != audience) continue;
        int64_t end = part->first_block + ls_ceil_div(part->rows, part->block_rows);
        int64_t from = ls_max(part->first_block / order->windows, last + 1);
        last = (end - 1) / order->windows;
        strata += last + 1 - from;
    }
    return strata;
}

static int64_t most_blocks_held(const ls_order *order) {
    if (all_see_all(order)) return ls_ceil_div(order->most_blocks, order->ranks);
    const ls_catalog *catalog = order->catalog;
    int64_t most = 0;
    for (int rank = 0; rank < order->ranks; rank++) {
        int64_t blocks = 0;
        for (int i = 0; i < catalog->audience_count; i++)
            if (catalog->audiences[i].includes[rank])
                blocks += ls_ceil_div(most_blocks_of(order, i), catalog->audiences[i].count);
        most = ls_max(most, blocks);
    }
    return most;
}

ls_order ls_order_for(const ls_dataset *dataset, const ls_sample_form *form,
                      const ls_loader_request *request, int ranks) {
    ls_order order = extent_of(dataset, form, request->training);
    int64_t sample = ls_sample_bytes(&order.form);
    order.request = *request;
    order.ranks = ranks;
    order.shuffled = request->training && (!dataset || dataset->settings->shuffle);
    order.redrawn =
        request->training && dataset &&
        (dataset->settings->augment.resized_crop > 0 || ls_retouches(&dataset->settings->augment));
    order.mixed = order.shuffled && order.block_rows > 1;
    order.share =
        ls_rank_samples(ls_min(request->batch_size, order.rows), request->micro_batch, 0, ranks);
    if (order.mixed) {
        order.windows =
            ls_ceil_div(order.blocks, blocks_that_fit(&order, request->shuffle_buffer, sample));
        order.most_blocks = ls_ceil_div(order.blocks, order.windows);
        order.most_rows = most_blocks_held(&order) * order.block_rows;
        order.resident = order.windows == 1 && !order.redrawn;
    } else {
        int64_t rows = ls_max(order.share, ls_min(LEAST_STREAMED / sample, 4096));
        order.most_rows = ls_round_up(rows, order.block_rows);
        order.most_blocks = ls_min(order.most_rows / order.block_rows * ranks, order.blocks);
    }
    order.most_rows = ls_min(order.most_rows, order.rows);
    return order;
}

int64_t ls_window_bytes(const ls_order *order) {
    return order->most_blocks * LS_SIZEOF(ls_row_block) + order->ranks * LS_SIZEOF(int64_t);
}

int ls_window_open(ls_row_window *window, const ls_order *order, ls_pool *pool, ls_error *err) {
    LS_TRY(LS_NEW(window->blocks, order->most_blocks, pool, err));
    LS_TRY(LS_NEW(window->held, order->ranks, pool, err));
    return LS_NEW(window->turns, order->catalog->audience_count, pool, err);
}

void ls_window_reset(ls_row_window *window, ls_cursor cursor) {
    window->next = cursor;
    window->count = window->rows = 0;
}

/* The block as it would be if it came next in the window. */
static ls_row_block next_block(ls_row_window *window, const ls_order *order, int64_t number) {
    const ls_catalog *catalog = order->catalog;
    const ls_part *part = ls_part_with_block(catalog, number);
    int64_t row = (number - part->first_block) * part->block_rows;
    ls_row_block block = {part->first + row, ls_min(part->block_rows, part->rows - row),
                          .start = window->rows};
    int64_t in_batch = (window->next.position + window->rows) % order->request.batch_size;
    block.reader = (int)(in_batch / order->request.micro_batch % order->ranks);
    if (order->block_rows > 1 || !catalog->audiences[part->audience].includes[block.reader])
        block.reader = ls_reader_of(catalog, part, window->turns[part->audience]++);
    block.held_before = window->held[block.reader];
    return block;
}

static void add_block(ls_row_window *window, ls_row_block block) {
    window->blocks[window->count++] = block;
    window->rows += block.rows;
    window->held[block.reader] += block.rows;
}

static void draw_from_strata(ls_row_window *window, const ls_order *order) {
    for (int64_t stratum = 0; stratum < order->most_blocks; stratum++) {
        uint64_t key = ls_key(window->next.key, LS_FOR_BLOCK_ORDER, stratum);
        int64_t number = stratum * order->windows;
        if (order->windows > 1) number += ls_permute(key, window->next.window, order->windows);
        if (number < order->blocks) add_block(window, next_block(window, order, number));
    }
}

static void fill_from_stream(ls_row_window *window, const ls_order *order) {
    ls_cursor *next = &window->next;
    uint64_t key = ls_key(next->key, LS_FOR_BLOCK_ORDER, 0);
    for (; next->block < order->blocks && window->count < order->most_blocks; next->block++) {
        int64_t number =
            order->shuffled ? ls_permute(key, next->block, order->blocks) : next->block;
        if (order->block_rows == 1 && !ls_in_subset(order, number)) continue;
        ls_row_block block = next_block(window, order, number);
        if (block.held_before + block.rows > order->most_rows) return;
        add_block(window, block);
    }
}

bool ls_window_advance(ls_row_window *window, const ls_order *order) {
    ls_cursor *next = &window->next;
    window->count = window->rows = 0;
    window->key = ls_key(next->key, LS_FOR_SAMPLE_ORDER, next->window);
    memset(window->held, 0, (size_t)order->ranks * sizeof *window->held);
    /* Turns go on from the last window, so that the odd block falls to each rank in turn. */
    for (int i = 0; i < order->catalog->audience_count; i++)
        window->turns[i] = order->mixed ? next->window * order->most_blocks : next->block;
    if (!order->mixed) fill_from_stream(window, order);
    if (order->mixed && next->window < order->windows) draw_from_strata(window, order);
    next->window++;
    next->position += window->rows;
    return window->count > 0;
}

int64_t ls_window_samples(const ls_row_window *window, const ls_order *order) {
    if (ls_subset_samples(order->dataset, order->request.subset) == order->rows)
        return window->rows;
    int64_t samples = 0;
    for (const ls_row_block *block = window->blocks; block < window->blocks + window->count;
         block++)
        for (int64_t row = 0; row < block->rows; row++)
            samples += ls_in_subset(order, block->first + row);
    return samples;
}

ls_whereabouts ls_window_row(const ls_row_window *window, const ls_order *order, int64_t place) {
    if (order->mixed) place = ls_permute(window->key, place, window->rows);
    const ls_row_block *block = window->blocks;
    for (int64_t count = window->count; count > 1; count -= count / 2)
        if (block[count / 2].start <= place) block += count / 2;
    int64_t row = place - block->start;
    return (ls_whereabouts){block->first + row, block->held_before + row, block->reader};
}
