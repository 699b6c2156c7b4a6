#include "base/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#define PIECE LS_SPILL_JUMP_BYTES
#define SMALLEST_BLOCK (256 * LS_KIB)
#define LARGEST_SHARED_BLOCK (64 * LS_MIB)

struct ls_spill_block {
    char *bytes;
    int64_t size, used;
    bool in_file;
    pthread_t writer;
    ls_spill_block *older;           /* in its chain */
    LIST_ENTRY(ls_spill_block) link; /* among all */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the blocks, and these: */
static LIST_HEAD(, ls_spill_block) blocks;
static int64_t in_memory;
static int64_t mapped_when_dropped; /* what other files had resident then */
static int64_t safe_faults;         /* until the process has had so many, the limit holds */
static atomic_int_least64_t limit = INT64_MAX;
atomic_int ls_spill_files;

const char *ls_scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int ls_open_scratch_file(int *fd, int64_t bytes) {
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%s/lockstep-XXXXXX", ls_scratch_folder());
    if ((*fd = mkostemp(name, O_CLOEXEC)) < 0) return errno;
    int failure = unlink(name) ? errno : posix_fallocate(*fd, 0, bytes);
    if (failure) close(*fd);
    return failure;
}

/* One large write would make large pages, which come in whole. Returns an errno. */
static int fill_and_map(int fd, const ls_spill_block *block) {
    int failure = 0;
    for (int64_t at = 0, done = 0; !failure && at < block->used; at += done)
        if ((done = pwrite(fd, block->bytes + at, (size_t)ls_min(PIECE, block->used - at), at)) < 0)
            failure = errno;
    if (failure) return failure;
    size_t size = (size_t)block->size;
    void *mapped = mmap(block->bytes, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    return mapped == MAP_FAILED || madvise(mapped, size, MADV_RANDOM) ? errno : 0;
}

static int move_to_file(ls_spill_block *block, ls_error *err) {
    int fd, failure = ls_open_scratch_file(&fd, block->size);
    if (!failure) {
        failure = fill_and_map(fd, block);
        close(fd);
    }
    if (failure)
        return LS_ERROR(err, LOCKSTEP_NO_FIT,
                        "the data's lists of files or words do not fit in memory, and cannot be "
                        "kept in %s: %s; set TMPDIR to a folder with room, or raise memory.host",
                        ls_scratch_folder(), strerror(failure));
    block->in_file = true;
    in_memory -= block->used;
    ls_spill_files++;
    return 0;
}

/* Of all files that the process has mapped, or -1. */
static int64_t mapped_bytes(void) {
    char text[128] = "", *at = text;
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    if (fd >= 0) close(fd);
    int64_t pages = 0;
    for (int field = 0; field < 3; field++)
        pages = strtoll(at, &at, 10);
    return known ? pages * getpagesize() : -1;
}

static void drop_pages(void) {
    for (ls_spill_block *block = LIST_FIRST(&blocks); block; block = LIST_NEXT(block, link))
        if (block->in_file) (void)madvise(block->bytes, (size_t)block->size, MADV_DONTNEED);
    mapped_when_dropped = mapped_bytes();
    safe_faults = 0;
}

/* What another thread is writing would be lost in the move. */
static int move_own_blocks(ls_error *err) {
    for (ls_spill_block *block = LIST_FIRST(&blocks); block; block = LIST_NEXT(block, link))
        if (!block->in_file && pthread_equal(block->writer, pthread_self()))
            LS_TRY(move_to_file(block, err));
    drop_pages();
    return 0;
}

/* Blocks double, so that they are few. */
static int add_block(ls_spill_block **chain, int64_t bytes, ls_error *err) {
    int64_t usual = *chain ? ls_min(2 * (*chain)->size, LARGEST_SHARED_BLOCK) : SMALLEST_BLOCK;
    int64_t size = ls_round_up(ls_max(bytes, usual), PIECE);
    ls_spill_block *block = bytes < LS_TOO_LARGE ? malloc(sizeof *block) : NULL;
    /* Until it is written to, it counts toward no limit on data. */
    void *start = block ? mmap(NULL, (size_t)size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                        : MAP_FAILED;
    if (start == MAP_FAILED) {
        free(block);
        return LS_REFUSED_MEMORY(err, size);
    }
    *block = (ls_spill_block){start, size, .writer = pthread_self(), .older = *chain};
    LIST_INSERT_HEAD(&blocks, block, link);
    *chain = block;
    return 0;
}

static int take(ls_spill_block **chain, int64_t bytes, ls_error *err) {
    if (!*chain || (*chain)->used + bytes > (*chain)->size) LS_TRY(add_block(chain, bytes, err));
    ls_spill_block *block = *chain;
    if (!block->in_file && (ls_has_spilled() || in_memory + bytes > limit))
        LS_TRY(move_own_blocks(err));
    int64_t open = ls_round_up(block->used, PIECE), end = ls_round_up(block->used + bytes, PIECE);
    if (!block->in_file && end > open &&
        mprotect(block->bytes + open, (size_t)(end - open), PROT_READ | PROT_WRITE))
        return LS_REFUSED_MEMORY(err, bytes);
    block->used += bytes;
    if (!block->in_file) in_memory += bytes;
    return 0;
}

void *ls_spill_take(ls_spill_block **chain, int64_t bytes, ls_error *err) {
    bytes = ls_round_up(bytes, _Alignof(max_align_t));
    ls_spill_pass(ls_min(bytes, PIECE));
    pthread_mutex_lock(&lock);
    char *taken = take(chain, bytes, err) ? NULL : (*chain)->bytes + (*chain)->used - bytes;
    pthread_mutex_unlock(&lock);
    return taken;
}

void ls_spill_merge(ls_spill_block **chain, ls_spill_block **other) {
    while (*chain)
        chain = &(*chain)->older;
    *chain = *other;
    *other = NULL;
}

void ls_spill_free(ls_spill_block **chain) {
    for (ls_spill_block *block; (block = *chain); free(block)) {
        pthread_mutex_lock(&lock);
        LIST_REMOVE(block, link);
        if (block->in_file)
            ls_spill_files--;
        else
            in_memory -= block->used;
        pthread_mutex_unlock(&lock);
        munmap(block->bytes, (size_t)block->size);
        *chain = block->older;
    }
}

int ls_spill_limit(int64_t bytes, ls_error *err) {
    pthread_mutex_lock(&lock);
    limit = bytes;
    if (ls_has_spilled()) drop_pages();
    int status = in_memory > bytes ? move_own_blocks(err) : 0;
    pthread_mutex_unlock(&lock);
    return status;
}

int64_t ls_spill_bytes_in_memory(void) {
    pthread_mutex_lock(&lock);
    int64_t bytes = in_memory;
    pthread_mutex_unlock(&lock);
    return bytes;
}

/* Each check is dearer and rarer than the one before: how far loops have gone, how many faults
 * they have had, and how much those have brought in. */
void ls_spill_attend(int64_t bytes) {
    static _Thread_local int64_t passed;
    int64_t most = limit;
    if ((passed += bytes) < most / 8) return;
    passed = 0;
    struct rusage usage = {0};
    pthread_mutex_lock(&lock);
    (void)getrusage(RUSAGE_SELF, &usage);
    int64_t faults = usage.ru_minflt + usage.ru_majflt;
    if (faults >= safe_faults) {
        int64_t mapped = mapped_bytes(), left = most - ls_max(mapped - mapped_when_dropped, 0);
        if (mapped < 0 || left < most / 4) {
            drop_pages();
            left = most;
        }
        safe_faults = faults + (left - most / 8) / PIECE;
    }
    pthread_mutex_unlock(&lock);
}

void ls_spill_copy(void *to, const void *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += PIECE) {
        int64_t size = ls_min(PIECE, bytes - at);
        memcpy((char *)to + at, (const char *)from + at, (size_t)size);
        ls_spill_pass(2 * size);
    }
}
