/* amx_standin.h: AMX's instructions in plain C, so that any processor can test the loops that use
 * them. The build includes it first in each of their files. It is neither as fast, nor exact in the
 * last bit. */
#ifndef LS_TESTS_KERNELS_AMX_STANDIN_H
#define LS_TESTS_KERNELS_AMX_STANDIN_H

#include <stdint.h>

/* A tile is 16 rows of 16 words. Using one outside `open` and `close` aborts. */
void standin_open_tiles(const void *shapes);
void standin_close_tiles(void);
void standin_zero_tile(int tile);
void standin_load_tile(int tile, const void *from, int64_t row_bytes);
void standin_store_tile(int tile, void *to, int64_t row_bytes);
void standin_multiply_tiles(int sums, int left, int right);

#ifdef LS_VARIANT
#define WITH_AMX
#include "kernels/cpu/loops/vector.h"

#define _tile_loadconfig standin_open_tiles
#define _tile_release standin_close_tiles
#define _tile_zero standin_zero_tile
#define _tile_loadd standin_load_tile
#define _tile_stored standin_store_tile
#define _tile_dpbf16ps standin_multiply_tiles
#define _mm256_zeroupper()
#endif

#endif
