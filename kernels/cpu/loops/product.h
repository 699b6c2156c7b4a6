/* product.h: products of matrices of words, on one thread.
 *
 * An element's bits depend on its own row of A and column of B, and not on how many others there
 * are. B has whole vectors, whose spare lanes may hold anything.
 */
#ifndef LS_KERNELS_CPU_LOOPS_PRODUCT_H
#define LS_KERNELS_CPU_LOOPS_PRODUCT_H

#include "kernels/cpu/loops/matrix.h"
#include "kernels/cpu/loops/words.h"

/* A tile that is one vector wide needs more rows to keep the multipliers busy. */
enum { MOST_TILE_ROWS = 2 * TILE_ROWS };

static inline int tile_rows_for(int64_t columns) {
    return columns <= LANES ? MOST_TILE_ROWS : TILE_ROWS;
}

/* With room for a whole vector at the end. An odd number of lines spreads over the cache. */
static inline int64_t packed_pitch(int64_t values) {
    return whole_lines(values + LANES) | LINE_FLOATS;
}

/* The vectors of the next panel of B, so that none is left with one. */
static inline int panel_vectors(int64_t columns_left) {
    int64_t left = (columns_left + LANES - 1) / LANES;
    if (TILE_VECTORS == 4 && (left == 5 || left == 6 || left == 9)) return 3;
    return (int)ls_min(left, TILE_VECTORS);
}

typedef const element *run_table[MOST_TILE_ROWS];

/* One tile's rows of C = A B + addend. A row of A is in runs, which may lie anywhere. B is in
 * panels, each of which has its rows side by side. */
typedef struct {
    int rows;
    int64_t columns;
    int64_t run_count, depth; /* the words in a run */
    run_table *runs;          /* with a place for every row of a whole tile */
    const word *b;
    const float *addend; /* may be NULL */
    int64_t addend_row;
    void *c[MOST_TILE_ROWS];
    bool c_has_floats;        /* and not elements */
    bool streams;             /* those, in whole vectors */
    int64_t a_ahead, c_ahead; /* bytes to those of a later tile, which are asked for */
} run_product;

void multiply_runs(const run_product *job) PER_VARIANT(multiply_runs);

/* Memory to ask for while a product runs. */
typedef struct {
    const char *next;
    int64_t runs, bytes, pitch;
    int64_t done; /* of the next run */
} fetch_list;

enum { FETCH_LISTS = 2 };

/* C = transpose(A) B, or with `add`, C += that. A has words to spare after its last row. */
typedef struct {
    int64_t rows, columns, depth;
    const void *a, *b; /* words */
    int64_t a_step, b_step;
    void *c;
    int64_t c_row;
    bool c_has_floats, add;
    fetch_list to_fetch[FETCH_LISTS];
} outer_product;

void multiply_outer(outer_product *job) PER_VARIANT(multiply_outer);

/* It writes a whole vector. */
INLINE void pair_vector(word *to, const element *low, const element *high, int64_t i, int count) {
    store_words(to + i, pair_up(low + i, high ? high + i : NULL, count));
}

/* Makes a factor of that product from `rows` of `width` values. */
void pair_rows(word *to, int64_t step, const element *from, int64_t pitch, int64_t rows,
               int64_t width) PER_VARIANT(pair_rows);

/* A matrix that is to become B. */
typedef struct {
    const void *first;
    int64_t pitch;
    bool has_floats; /* and not elements */
} source_matrix;

/* The rows of B's panels that a piece of packing fills. */
typedef struct {
    word *b;
    int64_t columns, depth; /* of all of B */
    int64_t first;          /* row */
} panel_rows;

/* Each column of B is `values` of one row of the source. */
void pack_turned(panel_rows to, source_matrix from, int64_t values) PER_VARIANT(pack_turned);
/* One row of B, from one row of the source or in bf16 two. `high` is NULL for zeros. */
void pack_row(panel_rows to, const void *low, const void *high, bool has_floats)
    PER_VARIANT(pack_row);

#endif
