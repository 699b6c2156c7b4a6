/* memory.h: what the system lets this process have, and what it holds. */
#ifndef LS_PLAN_MEMORY_H
#define LS_PLAN_MEMORY_H

#include <stdint.h>

typedef struct {
    int64_t total;     /* the host's RAM */
    int64_t available; /* of that, to all who start now */
    /* Each is INT64_MAX where there is none. */
    int64_t group_limit;   /* the tightest cgroup's, for all its processes */
    int64_t group_room;    /* that limit, less what the cgroup holds and cannot drop */
    int64_t process_limit; /* from ulimit -d and -v */
    int64_t steady_limit;  /* the same, without regard to what this process has mapped */
} ls_host_memory;

/* `root` is "" except in tests, where it holds copies of proc and sys. */
ls_host_memory ls_read_host_memory(const char *root);

typedef struct {
    int64_t bytes;
    const char *origin; /* "memory.host", "the cgroup's limit", ... */
} ls_cap;

/* For one of `local_ranks`, each of which now holds `held` bytes. `asked` is 0 for auto. */
ls_cap ls_host_cap(const ls_host_memory *memory, int64_t asked, int local_ranks, int64_t held);

/* What that would be in a job of one rank. */
int64_t ls_one_rank_cap(const ls_host_memory *memory, int64_t asked, int64_t held);

int64_t ls_resident_bytes(void);
int64_t ls_peak_resident_bytes(void);

#endif
