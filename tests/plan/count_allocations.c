/* count_allocations.c: trains, and counts what Lockstep's own code allocates before the end of its
 * first step, and from there to the end of its last. The linker sends those calls here. */
#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#include "lockstep.h"
#include "plan/memory.h"

static atomic_long allocations;

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define COUNTED(type, name, parameters, arguments) \
    type __real_##name parameters;                 \
    type __wrap_##name parameters;                 \
    type __wrap_##name parameters {                \
        allocations++;                             \
        return __real_##name arguments;            \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *block, size_t size), (block, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(char *, strdup, (const char *text), (text))
COUNTED(FILE *, fopen, (const char *path, const char *mode), (path, mode))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
        (at, size, access, flags, fd, offset))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

typedef struct {
    long before, during;
    int64_t first_resident, last_resident;
} counts;

static bool on_progress(void *context, const lockstep_progress *progress) {
    counts *seen = context;
    if (progress->epochs && progress->done == 1) {
        seen->first_resident = ls_resident_bytes();
        seen->before = allocations;
    } else if (progress->epochs && progress->done == progress->total) {
        seen->during = allocations - seen->before;
        seen->last_resident = ls_resident_bytes();
    }
    return true;
}

int main(int argc, char **argv) {
    json_set_alloc_funcs(malloc, free);
    counts seen = {.during = -1};
    lockstep_job *job;
    lockstep_config *config = NULL;
    lockstep_error err;
    lockstep_strings overrides = {(const char *const *)argv + 2, argc - 2};
    int status = lockstep_job_open(
        &job, &(lockstep_job_options){.on_progress = on_progress, .context = &seen}, &err);
    if (!status) status = lockstep_config_load(&config, job, argv[1], overrides, &err);
    if (!status) status = lockstep_train(job, &(lockstep_train_request){.config = config}, &err);
    if (status)
        (void)fprintf(stderr, "%s\n", err.message);
    else if (lockstep_job_rank(job) == 0)
        (void)printf("{\"before\": %ld, \"during\": %ld, \"first_resident\": %" PRId64
                     ", \"last_resident\": %" PRId64 "}\n",
                     seen.before, seen.during, seen.first_resident, seen.last_resident);
    lockstep_config_free(config);
    lockstep_job_close(job);
    return status;
}
