#include "kernels/cpu/loops/product.h"

enum { LINE_BYTES = 4 * LINE_FLOATS };

typedef vec tile_sums[MOST_TILE_ROWS][TILE_VECTORS];

#define EACH_SUM(rows, vectors) \
    UNROLL for (int r = 0; r < (rows); r++) UNROLL for (int64_t v = 0; v < (vectors); v++)

/* Each shape of tile has code of its own. Half a tile's rows serve for the last few. */
#define IN_ITS_SHAPE(tile, rows, vectors, ...)                            \
    do {                                                                  \
        enum { HALF = TILE_ROWS / 2, THREE = TILE_VECTORS == 4 ? 3 : 2 }; \
        if ((vectors) == TILE_VECTORS && (rows) > HALF)                   \
            tile(TILE_ROWS, TILE_VECTORS, __VA_ARGS__);                   \
        else if ((vectors) == TILE_VECTORS)                               \
            tile(HALF, TILE_VECTORS, __VA_ARGS__);                        \
        else if (TILE_VECTORS == 4 && (vectors) == 3)                     \
            tile(TILE_ROWS, THREE, __VA_ARGS__);                          \
        else if (TILE_VECTORS == 4 && (vectors) == 2)                     \
            tile(TILE_ROWS, 2, __VA_ARGS__);                              \
        else if ((rows) > TILE_ROWS)                                      \
            tile(MOST_TILE_ROWS, 1, __VA_ARGS__);                         \
        else                                                              \
            tile(TILE_ROWS, 1, __VA_ARGS__);                              \
    } while (0)

/* `last` is the lanes of its last vector. */
INLINE void store_row(void *c, bool floats, const vec *sums, int vectors, int last) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
        int count = v == vectors - 1 ? last : LANES;
        if (!LS_NARROW || floats)
            store_floats((float *)c + v * LANES, sums[v], count);
        else
            store((element *)c + v * LANES, sums[v], count);
    }
}

INLINE void add_row(vec *sums, const float *addend, int vectors, int last) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
        sums[v] += load_floats(addend + v * LANES, v == vectors - 1 ? last : LANES);
    }
}

INLINE int64_t value_size(bool floats) {
    return floats ? LS_SIZEOF(float) : LS_SIZEOF(element);
}

INLINE void add_run(int rows, int vectors, tile_sums sums, const run_product *job,
                    const run_table run, const word *b) {
    const element *a[MOST_TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        a[r] = run[r];
    }
    for (int64_t k = 0, depth = job->depth; k < depth;) {
        UNROLL for (int r = 0; r < rows; r++) {
            fetch_ahead(a[r] + k * WORD_VALUES, job->a_ahead);
        }
        int64_t end = ls_min(k + LINE_FLOATS, depth);
        _Pragma("GCC unroll 1") do {
            uvec across[TILE_VECTORS];
            UNROLL for (int64_t v = 0; v < vectors; v++) {
                across[v] = load_words(b + v * LANES);
            }
            EACH_SUM(rows, vectors) {
                sums[r][v] =
                    add_products(splat_word(a[r] + k * WORD_VALUES), across[v], sums[r][v]);
            }
            b += (int64_t)vectors * LANES;
        }
        while (++k < end)
            ;
    }
}

INLINE void run_tile(int rows, int vectors, const run_product *job, int64_t column) {
    tile_sums sums;
    int64_t size = value_size(job->c_has_floats), width = (int64_t)vectors * LANES;
    EACH_SUM(rows, vectors) {
        sums[r][v] = (vec){0};
        if (!job->streams && v * LANES * LS_SIZEOF(element) % LINE_BYTES == 0)
            fetch_ahead(job->c[r], (column + v * LANES) * size + job->c_ahead);
    }
    const word *b = job->b + column * job->run_count * job->depth;
    for (int64_t run = 0; run < job->run_count; run++)
        add_run(rows, vectors, sums, job, job->runs[run], b + run * job->depth * width);

    int last = lanes_below(job->columns, column + width - LANES);
    UNROLL for (int r = 0; r < rows; r++) {
        if (r >= job->rows) break;
        if (job->addend)
            add_row(sums[r], job->addend + r * job->addend_row + column, vectors, last);
        if (!job->streams)
            store_row((char *)job->c[r] + column * size, job->c_has_floats, sums[r], vectors, last);
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            if (job->streams) stream((element *)job->c[r] + column + v * LANES, sums[r][v]);
        }
    }
}

void multiply_runs(const run_product *job) {
    for (int64_t column = 0; column < job->columns;) {
        int vectors = panel_vectors(job->columns - column);
        IN_ITS_SHAPE(run_tile, job->rows, vectors, job, column);
        column += (int64_t)vectors * LANES;
    }
}

/* What one tile asks for: a line or less with each row of B. */
typedef struct {
    const char *first;
    int64_t step;
} fetching;

INLINE fetching take_share(outer_product *job) {
    fetch_list *next = job->to_fetch;
    while (next < job->to_fetch + FETCH_LISTS && !next->runs)
        next++;
    if (next == job->to_fetch + FETCH_LISTS) return (fetching){job->b, 0};
    int64_t step = LINE_BYTES, left = next->bytes - next->done;
    while (step > 4 && step / 2 * job->depth >= left)
        step /= 2;
    fetching share = {next->next + next->done, step};
    if ((next->done += step * job->depth) < next->bytes) return share;
    next->done = 0;
    if (--next->runs) next->next += next->pitch;
    return share;
}

INLINE void outer_tile(int rows, int vectors, outer_product *job, int64_t row, int64_t column) {
    tile_sums sums;
    int64_t size = value_size(job->c_has_floats), c_row = job->c_row * size;
    char *c = (char *)job->c + row * c_row + column * size;
    EACH_SUM(rows, vectors) {
        sums[r][v] = (vec){0};
        if (v * LANES % LINE_FLOATS == 0) fetch_ahead(c, r * c_row + v * LANES * size);
    }
    fetching ahead = take_share(job);
    const word *a = (const word *)job->a + row, *b = (const word *)job->b + column;
    int64_t a_step = job->a_step, b_step = job->b_step, fetched = 0;
    for (int64_t k = job->depth; k > 0; k--, a += a_step, b += b_step, fetched += ahead.step) {
        uvec across[TILE_VECTORS];
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            across[v] = load_words(b + v * LANES);
        }
        EACH_SUM(rows, vectors) {
            sums[r][v] = add_products(splat_word(a + r), across[v], sums[r][v]);
        }
        fetch_ahead(ahead.first, fetched);
    }

    int last = lanes_below(job->columns, column + (int64_t)(vectors - 1) * LANES);
    UNROLL for (int r = 0; r < rows; r++, c += c_row) {
        if (row + r >= job->rows) break;
        if (job->add) add_row(sums[r], (const float *)c, vectors, last);
        store_row(c, job->c_has_floats, sums[r], vectors, last);
    }
}

/* A panel of B stays in the first cache while A goes by. */
void multiply_outer(outer_product *job) {
    for (int64_t column = 0; column < job->columns;) {
        int vectors = panel_vectors(job->columns - column);
        for (int64_t row = 0; row < job->rows; row += tile_rows_for((int64_t)vectors * LANES))
            IN_ITS_SHAPE(outer_tile, job->rows - row, vectors, job, row, column);
        column += (int64_t)vectors * LANES;
    }
}

void pair_rows(word *to, int64_t step, const element *from, int64_t pitch, int64_t rows,
               int64_t width) {
    for (int64_t row = 0; row < rows; row += WORD_VALUES, to += step) {
        const element *low = from + row * pitch;
        if (LS_NARROW && row + 1 < rows)
            EACH_VECTOR(width, pair_vector, to, low, low + pitch);
        else
            EACH_VECTOR(width, pair_vector, to, low, NULL);
    }
}

/* Runs `body(..., place, row_pitch, column, count)` for each vector of the first of these rows. */
#define EACH_PANEL_VECTOR(rows, body, ...)                                                        \
    for (int64_t left = 0, width; left < (rows).columns; left += width) {                         \
        width = (int64_t)panel_vectors((rows).columns - left) * LANES;                            \
        word *place = (rows).b + left * (rows).depth + (rows).first * width;                      \
        for (int64_t c = 0; c < width; c += LANES)                                                \
            body(__VA_ARGS__, place + c, width, left + c, lanes_below((rows).columns, left + c)); \
    }

INLINE uvec words_from(source_matrix from, int64_t row, int64_t first, int64_t length) {
    int64_t i = row * from.pitch + first;
    fetch_ahead(from.first, (i + LANES * from.pitch) * value_size(from.has_floats));
    return from.has_floats ? words_of_floats((const float *)from.first + i, length)
                           : words_of_elements((const element *)from.first + i, length);
}

INLINE void turn_square(word *to, int64_t pitch, source_matrix from, int64_t row, int rows,
                        int64_t first, int64_t values) {
    uvec square[LANES];
    UNROLL for (int i = 0; i < LANES; i++) {
        square[i] = i < rows ? words_from(from, row + i, first, values) : (uvec){0};
    }
    transpose_words(square);
    UNROLL for (int64_t k = 0; k < LANES; k++) {
        if (k * WORD_VALUES < values) store_words(to + k * pitch, square[k]);
    }
}

static void turn_rows(source_matrix from, int64_t values, word *to, int64_t pitch, int64_t row,
                      int rows) {
    enum { SQUARE_VALUES = LANES * WORD_VALUES };
    for (int64_t first = 0; first < values; first += SQUARE_VALUES, to += LANES * pitch)
        if (rows == LANES && values - first >= SQUARE_VALUES)
            turn_square(to, pitch, from, row, LANES, first, SQUARE_VALUES);
        else
            turn_square(to, pitch, from, row, rows, first, values - first);
}

void pack_turned(panel_rows to, source_matrix from,
                 int64_t values){EACH_PANEL_VECTOR(to, turn_rows, from, values)}

INLINE void pack_vector(const void *low, const void *high, bool has_floats, word *to, int64_t pitch,
                        int64_t c, int count) {
    (void)pitch;
    if (has_floats)
        store_words(to, pair_floats(load_floats((const float *)low + c, count),
                                    high ? load_floats((const float *)high + c, count) : (vec){0}));
    else
        store_words(
            to, pair_up((const element *)low + c, high ? (const element *)high + c : NULL, count));
}

void pack_row(panel_rows to, const void *low, const void *high, bool has_floats) {
    EACH_PANEL_VECTOR(to, pack_vector, low, high, has_floats)
}
