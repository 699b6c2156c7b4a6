/* amx.h: products of tiles on Intel's AMX.
 *
 * A tile is 16 rows of 16 words, and a word is a float or a pair of bf16. A product takes up to two
 * tiles of A, one above the other, and two of B, side by side, and sums into a square of floats.
 */
#ifndef LS_KERNELS_CPU_LOOPS_AMX_H
#define LS_KERNELS_CPU_LOOPS_AMX_H

#include "kernels/cpu/loops/words.h"

enum { SIDE = 16, SQUARE = 2 * SIDE, TILE_WORDS = SIDE * SIDE };

typedef float square[SQUARE][SQUARE];

/* The compiler does not know which memory a tile instruction touches. */
#define TILE_BARRIER() __asm__ volatile("" ::: "memory")

/* A thread's tiles must be given their shapes again whenever oneDNN may have used them. */
INLINE void open_tiles(void) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1,
                .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
    _tile_loadconfig(&shapes);
}

INLINE void close_tiles(void) {
    _tile_release();
    _mm256_zeroupper(); /* GCC leaves it out here, and plain code after it runs ten times slower */
}

/* Distances are in bytes. */
typedef struct {
    const void *first;
    int64_t row, other, step; /* to the next row, the other tile, and the next tile in depth */
    bool two;
} tile_factor;

INLINE void begin_square(void) {
    TILE_BARRIER();
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
}

INLINE void add_to_square(const tile_factor *a, const tile_factor *b, int64_t steps) {
    for (const char *left = a->first, *right = b->first; steps > 0; steps--) {
        _tile_loadd(4, left, a->row);
        _tile_loadd(6, right, b->row);
        _tile_dpbf16ps(0, 4, 6);
        if (b->two) {
            _tile_loadd(7, right + b->other, b->row);
            _tile_dpbf16ps(1, 4, 7);
        }
        if (a->two) {
            _tile_loadd(5, left + a->other, a->row);
            _tile_dpbf16ps(2, 5, 6);
            if (b->two) _tile_dpbf16ps(3, 5, 7);
        }
        left += a->step;
        right += b->step;
    }
}

INLINE void end_square(square sums, const tile_factor *a, const tile_factor *b) {
    _tile_stored(0, &sums[0][0], sizeof sums[0]);
    if (b->two) _tile_stored(1, &sums[0][SIDE], sizeof sums[0]);
    if (a->two) _tile_stored(2, &sums[SIDE][0], sizeof sums[0]);
    if (a->two && b->two) _tile_stored(3, &sums[SIDE][SIDE], sizeof sums[0]);
    __asm__ volatile("" : : "r"(sums) : "memory");
}

INLINE void store_transposed(word *tile, uvec rows[SIDE]) {
    transpose_words(rows);
    UNROLL for (int64_t i = 0; i < SIDE; i++) {
        memcpy(tile + i * SIDE, &rows[i], sizeof rows[i]);
    }
}

#endif
