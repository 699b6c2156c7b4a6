/* matrix.c: the products of floats in Winograd's method and in LSTMs. */
#include "kernels/cpu/loops/matrix.h"

/* Rows of B in one slice of a panel, which stays in the first cache while A goes by. */
enum { SLICE = LANES == 16 ? 128 : 256 };
/* Of a tile that is one vector wide, which loads a value of A for every product. */
enum { TALL_ROWS = 16 };

/* `last` is the lanes of C in the last vector. B has whole vectors. */
INLINE void multiply_tile(const matrix_product *slice, const float *a, float *c, int last, int rows,
                          int vectors) {
    vec sums[TALL_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[r][v] = (vec){0};
        }
    }
    const float *b = slice->b;
    int64_t c_row = slice->c_row, next_b = 4 * slice->depth * slice->b_step;
    bool fetches = rows <= TILE_ROWS; /* a tall tile has no loads to spare */
    UNROLL for (int r = 0; r < rows; r++) {
        for (int64_t line = 0; fetches && line < (int64_t)vectors * LANES; line += LINE_FLOATS)
            __builtin_prefetch(c + r * c_row + line);
    }
    int64_t a_row = slice->a_row, a_step = slice->a_step, b_step = slice->b_step;
    _Pragma("GCC unroll 2") for (int64_t k = slice->depth; k > 0; k--) {
        vec across[TILE_VECTORS];
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            across[v] = load_floats(b + v * LANES, LANES);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            vec down = splat(a[r * a_row]);
            UNROLL for (int v = 0; v < vectors; v++) {
                sums[r][v] = fused(down, across[v], sums[r][v]);
            }
        }
        if (fetches) fetch_ahead(b, next_b);
        a += a_step;
        b += b_step;
    }
    if (slice->add) UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int64_t v = 0; v < vectors; v++) {
                sums[r][v] +=
                    load_floats(c + r * c_row + v * LANES, v == vectors - 1 ? last : LANES);
            }
        }
    UNROLL for (int r = 0; r < rows; r++, c += c_row) {
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            store_floats(c + v * LANES, sums[r][v], v == vectors - 1 ? last : LANES);
        }
    }
}

INLINE void multiply_rows(const matrix_product *slice, int vectors, int last) {
    const float *a = slice->a;
    float *c = slice->c;
    for (int64_t left = slice->rows, rows; left > 0; left -= rows) {
        /* One or two rows cannot keep the multipliers busy, so the last tiles share them out. */
        if (left == TILE_ROWS || (left > 8 && left != 11))
            multiply_tile(slice, a, c, last, (int)(rows = TILE_ROWS), vectors);
        else if (left >= 4)
            multiply_tile(slice, a, c, last, (int)(rows = 4), vectors);
        else if (left == 3)
            multiply_tile(slice, a, c, last, (int)(rows = 3), vectors);
        else
            multiply_tile(slice, a, c, last, (int)(rows = 1), vectors);
        a += rows * slice->a_row;
        c += rows * slice->c_row;
    }
}

static __attribute__((noinline)) void multiply_panel(matrix_product slice) {
    multiply_rows(&slice, TILE_VECTORS, LANES);
}

/* With a constant `a_row`, the rows need no registers for their addresses. */
INLINE void multiply_tall_tiles(matrix_product *slice, int64_t a_row, int rows, int last) {
    if (slice->a_row != a_row) return;
    for (; slice->rows >= rows; slice->rows -= rows) {
        multiply_tile(slice, slice->a, slice->c, last, rows, 1);
        slice->a += rows * a_row;
        slice->c += rows * slice->c_row;
    }
}

/* One vector or two, of which the last may be partial. */
static __attribute__((noinline)) void multiply_edge(matrix_product slice) {
    if (LANES == 16 && slice.columns == LANES) {
        multiply_tall_tiles(&slice, LANES, TALL_ROWS, LANES);
        multiply_tall_tiles(&slice, 2L * LANES, TALL_ROWS, LANES);
        multiply_tall_tiles(&slice, 1, TALL_ROWS, LANES);
        multiply_tall_tiles(&slice, 1, TALL_ROWS / 2, LANES);
    } else if (LANES == 16 && slice.columns == LANES / 2) {
        multiply_tall_tiles(&slice, 1, TALL_ROWS, LANES / 2);
    }
    if (slice.columns <= LANES)
        multiply_rows(&slice, 1, (int)slice.columns);
    else
        multiply_rows(&slice, 2, (int)(slice.columns - LANES));
}

INLINE void stage_vector(float *to, const float *from, int64_t i, int count) {
    store_floats(to + i, load_floats(from + i, count), LANES);
}

static void stage_slice(float *staged, matrix_product *slice) {
    for (int64_t k = 0; k < slice->depth; k++) {
        const float *row = slice->b + k * slice->b_step;
        EACH_VECTOR(slice->columns, stage_vector, staged + k * PANEL, row);
        fetch_ahead(row, 4L * (PANEL + LANES)); /* the next panel's */
    }
    slice->b = staged;
    slice->b_step = PANEL;
}

void multiply(const matrix_product *job) {
    _Alignas(64) float staged[SLICE * PANEL];
    matrix_product slice = *job;
    for (int64_t k = 0; k < job->depth; k += SLICE)
        for (int64_t column = 0; column < job->columns; column += slice.columns) {
            slice.columns = job->columns - column;
            slice.columns = slice.columns >= PANEL ? PANEL : ls_min(slice.columns, 2L * LANES);
            slice.depth = ls_min(SLICE, job->depth - k);
            slice.a = job->a + k * job->a_step;
            slice.b = job->b + k * job->b_step + column;
            slice.b_step = job->b_step;
            slice.c = job->c + column;
            slice.add = job->add || k > 0;
            if (slice.columns % LANES) stage_slice(staged, &slice);
            (slice.columns == PANEL ? multiply_panel : multiply_edge)(slice);
        }
}

typedef float quad __attribute__((vector_size(16), aligned(4)));

INLINE quad low_halves(quad a, quad b) {
    return (quad){a[0], b[0], a[1], b[1]};
}

INLINE quad high_halves(quad a, quad b) {
    return (quad){a[2], b[2], a[3], b[3]};
}

INLINE void transpose_quads(float *to, int64_t to_row, const float *from, int64_t from_row) {
    quad r0 = *(const quad *)from, r1 = *(const quad *)(from + from_row);
    quad r2 = *(const quad *)(from + 2 * from_row), r3 = *(const quad *)(from + 3 * from_row);
    quad even_low = low_halves(r0, r2), even_high = high_halves(r0, r2);
    quad odd_low = low_halves(r1, r3), odd_high = high_halves(r1, r3);
    *(quad *)to = low_halves(even_low, odd_low);
    *(quad *)(to + to_row) = high_halves(even_low, odd_low);
    *(quad *)(to + 2 * to_row) = low_halves(even_high, odd_high);
    *(quad *)(to + 3 * to_row) = high_halves(even_high, odd_high);
}

void transpose(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows,
               int64_t columns) {
    int64_t quad_rows = rows - rows % 4, quad_columns = columns - columns % 4;
    /* In squares of a line's width, so that each line is used up while it is in the cache. */
    for (int64_t left = 0; left < quad_columns; left += LINE_FLOATS)
        for (int64_t r = 0; r < quad_rows; r += 4)
            for (int64_t c = left; c < ls_min(left + LINE_FLOATS, quad_columns); c += 4)
                transpose_quads(to + c * to_row + r, to_row, from + r * from_row + c, from_row);
    for (int64_t r = quad_columns < columns ? 0 : quad_rows; r < rows; r++)
        for (int64_t c = r < quad_rows ? quad_columns : 0; c < columns; c++)
            to[c * to_row + r] = from[r * from_row + c];
}
