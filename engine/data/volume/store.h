/* store.h: bricks that have been decompressed, so that each need be only once.
 *
 * Random windows come back to a brick long after, when no cache in memory would still have it. So
 * all but a small data set's bricks go to a temporary file, whose pages the system can drop. The
 * store is a ring: when it is full, the oldest are lost.
 */
#ifndef LS_DATA_VOLUME_STORE_H
#define LS_DATA_VOLUME_STORE_H

#include "base/pool.h"

enum { LS_MOST_STORED_BRICKS = 1 << 18 };

/* A zeroed one is closed. */
typedef struct {
    struct ls_stored_brick *entries;
    int64_t entry_count;
    int64_t capacity, written; /* the second counts on past the ring's end */
    char *memory;              /* or else: */
    int fd;
    bool has_file;
} ls_store_of_bricks;

/* The most memory that it takes for so many bricks, of so many bytes in all. */
int64_t ls_store_bytes(int64_t bricks, int64_t bytes);
/* So many `ranks` share this host's disk. */
int ls_store_open(ls_store_of_bricks *store, int64_t bricks, int64_t bytes, int ranks,
                  ls_pool *pool, ls_error *err);
void ls_store_close(ls_store_of_bricks *store);

/* A brick that finds no room is dropped. */
void ls_store_keep(ls_store_of_bricks *store, int64_t brick, const char *bytes, int64_t size);
/* Copies these of its bytes to the same place in `bytes`, or returns false. */
bool ls_store_fetch(char *bytes, const ls_store_of_bricks *store, int64_t brick, ls_span wanted);

#endif
