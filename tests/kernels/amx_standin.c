#include "tests/kernels/amx_standin.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/convert.h"

enum { TILES = 8, SIDE = 16 };

typedef uint32_t row[SIDE];

static _Thread_local row tiles[TILES][SIDE];
static _Thread_local bool are_open;

static row *rows_of(int tile) {
    if (!are_open) abort();
    return tiles[tile];
}

void standin_open_tiles(const void *shapes) {
    are_open = shapes != NULL;
}

void standin_close_tiles(void) {
    are_open = false;
}

void standin_zero_tile(int tile) {
    memset(rows_of(tile), 0, sizeof tiles[tile]);
}

void standin_load_tile(int tile, const void *from, int64_t row_bytes) {
    for (int r = 0; r < SIDE; r++)
        memcpy(rows_of(tile)[r], (const char *)from + r * row_bytes, sizeof(row));
}

void standin_store_tile(int tile, void *to, int64_t row_bytes) {
    for (int r = 0; r < SIDE; r++)
        memcpy((char *)to + r * row_bytes, rows_of(tile)[r], sizeof(row));
}

/* A word of either factor is two bf16, and one of the sums a float. */
void standin_multiply_tiles(int sums, int left, int right) {
    row *a = rows_of(left), *b = rows_of(right);
    for (int r = 0; r < SIDE; r++) {
        float total[SIDE];
        memcpy(total, rows_of(sums)[r], sizeof total);
        for (int k = 0; k < SIDE; k++)
            for (int c = 0; c < SIDE; c++)
                total[c] += ls_bits_float(a[r][k] << 16) * ls_bits_float(b[k][c] << 16) +
                            ls_bits_float(a[r][k] >> 16 << 16) * ls_bits_float(b[k][c] >> 16 << 16);
        memcpy(rows_of(sums)[r], total, sizeof total);
    }
}
