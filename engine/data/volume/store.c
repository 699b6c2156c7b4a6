#include "data/volume/store.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MOST_IN_MEMORY (8 * LS_MIB)

struct ls_stored_brick {
    int64_t number; /* from 1 */
    int64_t place;
};

int64_t ls_store_bytes(int64_t bricks, int64_t bytes) {
    return ls_min(bricks, LS_MOST_STORED_BRICKS) * LS_SIZEOF(struct ls_stored_brick) +
           ls_min(bytes, MOST_IN_MEMORY);
}

/* Half of what is free. A file in memory would be outside the cap. */
static int64_t room_in(const char *folder) {
    struct statfs disk;
    if (statfs(folder, &disk) || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) return 0;
    return ls_times((int64_t)disk.f_bavail, disk.f_bsize) / 2;
}

static void open_file(ls_store_of_bricks *store, const char *folder, int64_t bytes, int ranks) {
    char name[PATH_MAX];
    int64_t room = room_in(folder) / ranks;
    (void)snprintf(name, sizeof name, "%s/lockstep-XXXXXX", folder);
    if (room <= MOST_IN_MEMORY || (store->fd = mkostemp(name, O_CLOEXEC)) < 0) return;
    unlink(name);
    store->has_file = true;
    store->capacity = ls_min(bytes, room);
}

int ls_store_open(ls_store_of_bricks *store, int64_t bricks, int64_t bytes, int ranks,
                  ls_pool *pool, ls_error *err) {
    *store = (ls_store_of_bricks){.entry_count = ls_min(ls_max(bricks, 1), LS_MOST_STORED_BRICKS),
                                  .capacity = ls_min(bytes, MOST_IN_MEMORY)};
    if (bytes > MOST_IN_MEMORY) open_file(store, ls_scratch_folder(), bytes, ranks);
    if (bytes > MOST_IN_MEMORY && !store->has_file && !getenv("TMPDIR"))
        open_file(store, "/var/tmp", bytes, ranks);
    if (!store->has_file) LS_TRY(LS_NEW(store->memory, store->capacity, pool, err));
    return LS_NEW(store->entries, store->entry_count, pool, err);
}

void ls_store_close(ls_store_of_bricks *store) {
    if (store->has_file) close(store->fd);
    *store = (ls_store_of_bricks){0};
}

void ls_store_keep(ls_store_of_bricks *store, int64_t brick, const char *bytes, int64_t size) {
    if (size > store->capacity) return;
    if (store->written % store->capacity + size > store->capacity)
        store->written = ls_round_up(store->written, store->capacity);
    int64_t place = store->written, offset = place % store->capacity;
    store->written += size;
    if (!store->has_file) memcpy(store->memory + offset, bytes, (size_t)size);
    if (!store->has_file || pwrite(store->fd, bytes, (size_t)size, offset) == size)
        store->entries[brick % store->entry_count] = (struct ls_stored_brick){brick + 1, place};
}

bool ls_store_fetch(char *bytes, const ls_store_of_bricks *store, int64_t brick, ls_span wanted) {
    const struct ls_stored_brick *entry = &store->entries[brick % store->entry_count];
    if (entry->number != brick + 1 || entry->place < store->written - store->capacity) return false;
    int64_t offset = entry->place % store->capacity + wanted.first;
    int64_t size = wanted.end - wanted.first;
    if (store->has_file)
        return pread(store->fd, bytes + wanted.first, (size_t)size, offset) == size;
    memcpy(bytes + wanted.first, store->memory + offset, (size_t)size);
    return true;
}
