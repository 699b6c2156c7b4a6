/* step.c: gradients into whole quanta, and sums of quanta into new weights. */
#include <pthread.h>

#include "kernels/cpu/loops/variant.h"
#include "kernels/optimizer.h"
#include "kernels/quanta.h"

/* Threads share out a gradient in tiles, each small enough to keep its bounds on the stack. Most
 * rows fit whole, and are then read as one stream. */
enum { GRADIENT_TILE_ROWS = 256, GRADIENT_TILE_WIDTH = 4608 };
enum { SUMS_AHEAD = 4096 }; /* bytes, as sums have left the cache since the last micro-batch */

typedef struct {
    const ls_call *call;
    pthread_mutex_t *raising; /* held while BOUNDS is written */
} accumulation;

/* Its largest gradients are without their signs and fractions, so none is NaN. */
typedef struct {
    ls_span rows, columns;
    _Alignas(64) float per_quantum[GRADIENT_TILE_WIDTH];
    _Alignas(64) float largest_in_column[GRADIENT_TILE_WIDTH];
    float largest_in_row[GRADIENT_TILE_ROWS];
} gradient_tile;

typedef struct {
    const float *gradient;
    uint32_t *sums;
    vec per_quantum, rest, largest;
} gradient_row;

INLINE void accumulate_vector(gradient_tile *tile, gradient_row *row, int64_t i, int count) {
    vec value = load_floats(row->gradient + i, count);
    fetch_ahead(row->sums + i, SUMS_AHEAD);
    vec quanta =
        value * larger(row->per_quantum, load_floats(tile->per_quantum + i, LANES)) * row->rest;
    quanta = smaller(larger(quanta, splat(-LS_LARGEST_QUANTA)), splat(LS_LARGEST_QUANTA));
    float *sums = (float *)(row->sums + i); /* only moved as floats */
    store_floats(sums, (vec)((uvec)load_floats(sums, count) + (uvec)nearest_int(quanta)), count);
    vec size = where((ivec)splat(INFINITY), value);
    row->largest = larger(row->largest, size);
    float *in_column = tile->largest_in_column + i;
    store_floats(in_column, larger(size, load_floats(in_column, LANES)), LANES);
}

INLINE float largest_lane(vec sizes) {
    ivec bits = (ivec)sizes;
    int32_t largest = 0;
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) {
        largest = bits[lane] > largest ? bits[lane] : largest;
    }
    return ls_bits_float((uint32_t)largest);
}

static void accumulate_tile(gradient_tile *tile, const ls_call *call) {
    const ls_grid *grid = &call->desc->sums.grid;
    const uint8_t *codes = call->arguments[LS_CODES];
    const uint8_t *of_columns = codes + ls_column_line(grid, 0);
    int64_t first = tile->columns.first, width = tile->columns.end - first;
    size_t bytes = (size_t)ls_round_up(width, LANES) * sizeof(float);
    memset(tile->largest_in_column, 0, bytes);
    memset(tile->per_quantum, 0, bytes);
    for (int64_t c = 0, end = grid->columns ? width : 0; c < end; c++)
        tile->per_quantum[c] = ls_per_quantum(of_columns[first + c]);

    const float *gradient = (const float *)call->arguments[LS_DW] + first;
    uint32_t *sums = (uint32_t *)call->arguments[LS_SUMS] + first;
    vec rest = splat(ls_per_quantum_rest(call->arguments[LS_CONTROL]));
    for (int64_t r = tile->rows.first; r < tile->rows.end; r++) {
        int64_t start = (r - call->desc->sums.rows.first) * grid->width;
        gradient_row row = {gradient + start, sums + start,
                            splat(ls_per_quantum(codes[ls_row_line(r)])), rest, splat(0)};
        EACH_VECTOR(width, accumulate_vector, tile, &row);
        tile->largest_in_row[r - tile->rows.first] = largest_lane(row.largest);
    }
}

/* Returns the highest of the new bounds. */
INLINE uint8_t raise_bounds(uint8_t *restrict bounds, ls_span lines, const float *largest) {
    uint8_t highest = 0;
    for (int64_t i = lines.first; i < lines.end; i++) {
        uint8_t bound = ls_bound_of(largest[i - lines.first]);
        bounds[i] = bound > bounds[i] ? bound : bounds[i];
        highest = bound > highest ? bound : highest;
    }
    return highest;
}

static void accumulate_task(const void *context, int part, int parts) {
    const accumulation *job = context;
    const ls_grid *grid = &job->call->desc->sums.grid;
    uint8_t *bounds = job->call->arguments[LS_BOUNDS];
    ls_span rows = job->call->desc->sums.rows;
    int64_t down = ls_ceil_div(ls_length(rows), GRADIENT_TILE_ROWS);
    int64_t across = ls_ceil_div(grid->width, GRADIENT_TILE_WIDTH);
    down = ls_min(ls_length(rows), ls_round_up(down, parts)); /* for even shares */
    ls_span share = ls_share(down * across, part, parts);
    gradient_tile tile;
    for (int64_t t = share.first; t < share.end; t++) {
        int64_t left = t % across * GRADIENT_TILE_WIDTH;
        ls_span own = ls_share(ls_length(rows), t / across, down);
        tile.rows = (ls_span){rows.first + own.first, rows.first + own.end};
        tile.columns = (ls_span){left, ls_min(grid->width, left + GRADIENT_TILE_WIDTH)};
        accumulate_tile(&tile, job->call);
        pthread_mutex_lock(job->raising);
        uint8_t highest = raise_bounds(bounds + ls_row_line(0), tile.rows, tile.largest_in_row);
        bounds[0] = (uint8_t)ls_max(bounds[0], highest);
        if (grid->columns)
            raise_bounds(bounds + ls_column_line(grid, 0), tile.columns, tile.largest_in_column);
        pthread_mutex_unlock(job->raising);
    }
}

static void run_accumulate(const ls_call *call) {
    int64_t values = ls_length(call->desc->sums.rows) * call->desc->sums.grid.width;
    pthread_mutex_t raising = PTHREAD_MUTEX_INITIALIZER;
    accumulation job = {call, &raising};
    ls_parallel(ls_parts(call->threads, values), accumulate_task, &job);
}

/* Walks through blocks, a row at a time. It keeps the columns' quanta as floats between rows. */
typedef struct {
    const ls_scale *scale;
    const uint8_t *codes;
    ls_span rest; /* of the block, in the shard */
    ls_cell cell; /* of its first element */
    ls_span held; /* columns */
    _Alignas(64) float of_columns[GRADIENT_TILE_WIDTH];
} row_walk;

_Static_assert((int)GRADIENT_TILE_WIDTH >= LS_BLOCK_ELEMENTS, "a block may lie in one row");

/* The part of a row that lies in a block. */
typedef struct {
    int64_t first, count;
    float of_row;
    const float *of_columns;
} row_part;

static void begin_block(row_walk *walk, const ls_call *call, const ls_block *block) {
    const ls_scale *scale = (const ls_scale *)call->arguments[LS_SCALES] + block->parameter;
    if (scale != walk->scale) walk->held = (ls_span){0, 0};
    walk->scale = scale;
    walk->codes = (const uint8_t *)call->arguments[LS_CODES] + scale->first_line;
    int64_t first = block->first - call->desc->optimizer.shard.first;
    walk->rest = (ls_span){first, first + block->count};
    walk->cell = ls_cell_of(&scale->grid, block->first - scale->first);
}

static void hold_columns(row_walk *walk, ls_span wanted) {
    const ls_grid grid = walk->scale->grid;
    ls_span held = grid.width <= GRADIENT_TILE_WIDTH ? (ls_span){0, grid.width} : wanted;
    const uint8_t *codes = walk->codes + ls_column_line(&grid, 0);
    for (int64_t c = held.first; c < held.end; c++)
        walk->of_columns[c - held.first] = grid.columns ? ls_quantum(codes[c]) : INFINITY;
    walk->held = held;
}

INLINE row_part next_row_part(row_walk *walk) {
    ls_cell cell = walk->cell;
    int64_t first = walk->rest.first;
    int64_t count = ls_min(walk->rest.end - first, walk->scale->grid.width - cell.column);
    if (cell.column < walk->held.first || cell.column + count > walk->held.end)
        hold_columns(walk, (ls_span){cell.column, cell.column + count});
    walk->rest.first += count;
    walk->cell = (ls_cell){cell.row + 1, 0};
    return (row_part){first, count, ls_quantum(walk->codes[ls_row_line(cell.row)]),
                      walk->of_columns + (cell.column - walk->held.first)};
}

INLINE float quantum_in(row_part row, int64_t i) {
    return row.of_columns[i] < row.of_row ? row.of_columns[i] : row.of_row;
}

typedef double double_vec __attribute__((vector_size(4 * LANES)));

INLINE void add_squares(double_vec totals[2], vec values) {
    UNROLL for (int half = 0; half < 2; half++) {
        double_vec wide = {0};
        UNROLL for (int lane = 0; lane < LANES / 2; lane++) wide[lane] =
            values[half * LANES / 2 + lane];
        totals[half] += wide * wide;
    }
}

INLINE double total_of(const double_vec totals[2]) {
    double sum = 0;
    for (int lane = 0; lane < LANES / 2; lane++)
        sum += totals[0][lane] + totals[1][lane];
    return sum;
}

/* A float holds any sum times its quantum, once that is divided by this. */
#define SQUARING_UNIT 0x1p31F

INLINE void squares_vector(double_vec totals[2], row_part row, const int32_t *sums, int64_t i,
                           int count) {
    vec quanta = smaller(splat(row.of_row), load_floats(row.of_columns + i, count));
    ivec whole = (ivec)load_floats((const float *)(sums + i), count); /* only moved as floats */
    add_squares(totals, __builtin_convertvector(whole, vec) / SQUARING_UNIT * quanta);
}

static void block_squares_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_block *blocks = call->arguments[LS_TABLE];
    const int32_t *sums = call->arguments[LS_SUMS];
    double *squares = call->arguments[LS_SQUARES];
    ls_span share = ls_share(call->desc->count, part, parts);
    row_walk walk;
    walk.scale = NULL;
    for (int64_t b = share.first; b < share.end; b++) {
        /* Lanes count from a row's start, so the sum does not depend on its address. */
        double_vec totals[2] = {0};
        for (begin_block(&walk, call, &blocks[b]); walk.rest.first < walk.rest.end;) {
            row_part row = next_row_part(&walk);
            EACH_VECTOR(row.count, squares_vector, totals, row, sums + row.first);
        }
        double unit = SQUARING_UNIT * LS_QUANTUM_REST;
        squares[b] = total_of(totals) * unit * unit;
    }
}

/* A copy of what moves the weights, which the compiler can keep in registers. */
typedef struct {
    ls_step_terms step;
    ls_gain gain;
} update_terms;

/* The compiler makes vectors of this loop, with the same bits as the formulas that it calls. */
INLINE void update_row(int kind, int kept, const update_terms *by, row_part row,
                       const int32_t *sums, float *restrict weights, float *restrict first,
                       float *restrict second) {
    for (int64_t i = 0; i < row.count; i++) {
        ls_weight_state at = {weights[i], ls_from_quanta(sums[i], quantum_in(row, i), by->gain),
                              kept > 0 ? first[i] : 0, kept > 1 ? second[i] : 0};
        weights[i] = ls_optimizer_step(kind, &at, &by->step);
        if (kept > 0) first[i] = at.first;
        if (kept > 1) second[i] = at.second;
    }
}

INLINE update_terms terms_of(const row_walk *walk, const ls_call *call) {
    return (update_terms){
        ls_step_terms_of(call->desc->optimizer, *walk->scale, call->arguments[LS_CONTROL]),
        ls_gain_of(call->arguments[LS_VERDICT])};
}

INLINE void update_rows(int kind, int kept, row_walk *walk, const ls_call *call) {
    void *const *arguments = call->arguments;
    const update_terms by = terms_of(walk, call);
    const int32_t *sums = arguments[LS_SUMS];
    float *weights = arguments[LS_W], *moments = arguments[LS_MOMENTS];
    while (walk->rest.first < walk->rest.end) {
        row_part row = next_row_part(walk);
        float *first = kept > 0 ? moments + row.first : NULL;
        float *second = kept > 1 ? first + ls_length(by.step.optimizer.shard) : NULL;
        update_row(kind, kept, &by, row, sums + row.first, weights + row.first, first, second);
    }
}

/* A loop for each optimizer, with momentum and without. */
INLINE void update_as(ls_optimizer_kind kind, row_walk *walk, const ls_call *call) {
    if (call->desc->optimizer.momentum != 0)
        update_rows(kind, ls_moment_count(&(ls_optimizer){.kind = kind, .momentum = 1}), walk,
                    call);
    else
        update_rows(kind, ls_moment_count(&(ls_optimizer){.kind = kind}), walk, call);
}

static void update_block(row_walk *walk, const ls_call *call) {
#define UPDATE_IF(kind_, ...) \
    if (call->desc->optimizer.kind == LS_##kind_) update_as(LS_##kind_, walk, call);
    LS_OPTIMIZERS(UPDATE_IF)
}

static void update_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_block *blocks = call->arguments[LS_TABLE];
    ls_span share = ls_share(call->desc->count, part, parts);
    row_walk walk;
    walk.scale = NULL;
    for (int64_t b = share.first; b < share.end; b++) {
        begin_block(&walk, call, &blocks[b]);
        if (!walk.scale->frozen) update_block(&walk, call);
    }
}

INLINE void find_directions(int kind, float *restrict directions, row_walk *walk,
                            const ls_call *call) {
    const update_terms by = terms_of(walk, call);
    const int32_t *sums = call->arguments[LS_SUMS];
    const float *weights = call->arguments[LS_W], *moments = call->arguments[LS_MOMENTS];
    int64_t held = ls_length(by.step.optimizer.shard);
    while (walk->rest.first < walk->rest.end) {
        row_part row = next_row_part(walk);
        for (int64_t i = 0, k = row.first; i < row.count; i++, k++) {
            ls_weight_state at = {weights[k], ls_from_quanta(sums[k], quantum_in(row, i), by.gain),
                                  kind == LS_LAMB ? moments[k] : 0,
                                  kind == LS_LAMB ? moments[held + k] : 0};
            directions[i] = ls_direction(kind, &at, &by.step);
        }
        directions += row.count;
    }
}

static double sum_of_squares(const float *values, int64_t count) {
    double_vec totals[2] = {0};
    for (int64_t i = 0; i < count; i += LANES)
        add_squares(totals, load_floats(values + i, lanes_below(count, i)));
    return total_of(totals);
}

static void block_norms_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_block *blocks = call->arguments[LS_TABLE];
    ls_norms *squares = call->arguments[LS_SQUARES];
    ls_span share = ls_share(call->desc->count, part, parts);
    _Alignas(64) float directions[LS_BLOCK_ELEMENTS];
    row_walk walk;
    walk.scale = NULL;
    for (int64_t b = share.first; b < share.end; b++) {
        begin_block(&walk, call, &blocks[b]);
        const float *weights = (const float *)call->arguments[LS_W] + walk.rest.first;
        if (call->desc->optimizer.kind == LS_LAMB)
            find_directions(LS_LAMB, directions, &walk, call);
        else
            find_directions(LS_LARS, directions, &walk, call);
        squares[b] = (ls_norms){sum_of_squares(weights, blocks[b].count),
                                sum_of_squares(directions, blocks[b].count)};
    }
}

static void average_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const float *restrict weights = call->arguments[LS_W];
    float *restrict averages = call->arguments[LS_AVERAGES];
    float of_weights = ((const ls_control *)call->arguments[LS_CONTROL])->average_share;
    ls_span share = ls_share(call->desc->count, part, parts);
    for (int64_t i = share.first; i < share.end; i++)
        averages[i] = ls_averaged(averages[i], weights[i], of_weights);
}

static bool applies(const ls_call *call) {
    return ((const ls_verdict *)call->arguments[LS_VERDICT])->apply;
}

static int block_parts(const ls_call *call) {
    return ls_parts(call->threads, call->desc->count * LS_BLOCK_ELEMENTS);
}

static void run_block_squares(const ls_call *call) {
    ls_parallel(block_parts(call), block_squares_task, call);
}

static void run_block_norms(const ls_call *call) {
    if (applies(call))
        ls_parallel(block_parts(call), block_norms_task, call);
    else
        memset(call->arguments[LS_SQUARES], 0, (size_t)call->desc->count * sizeof(ls_norms));
}

static void run_update(const ls_call *call) {
    if (applies(call)) ls_parallel(block_parts(call), update_task, call);
}

static void run_average(const ls_call *call) {
    if (applies(call)) ls_parallel(ls_parts(call->threads, call->desc->count), average_task, call);
}

const ls_routine accumulate_routine = {.run = run_accumulate};
const ls_routine block_squares_routine = {.run = run_block_squares};
const ls_routine update_routine = {.run = run_update};
const ls_routine block_norms_routine = {.run = run_block_norms};
const ls_routine average_routine = {.run = run_average};
