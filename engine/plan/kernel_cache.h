/* kernel_cache.h: prepares each distinct kernel once, however many layers and plans use it. */
#ifndef LS_PLAN_KERNEL_CACHE_H
#define LS_PLAN_KERNEL_CACHE_H

#include "comm/comm.h"

typedef struct ls_cached_kernel {
    ls_kernel_desc desc;
    int64_t workspace_limit;
    int threads;
    ls_kernel *kernel; /* or NULL, where only its needs are kept */
    ls_kernel_needs needs;
    uint64_t last_round; /* in which it was asked for */
    struct ls_cached_kernel *next;
} ls_cached_kernel;

enum { LS_CACHE_CHAINS = 512 };
#define LS_KEEP_ALL INT64_MAX

typedef struct {
    const ls_backend *backend;
    ls_device *device;
    const ls_device_facts *facts;
    ls_comm *comm; /* told that this rank is alive, as preparing can be slow; may be NULL */
    uint64_t round;
    int threads; /* of this round, where they matter to the back end */
    int64_t kept, most_kept;
    ls_cached_kernel *chains[LS_CACHE_CHAINS];
} ls_kernel_cache;

int ls_kernel_cache_get(const ls_cached_kernel **found, ls_kernel_cache *cache,
                        const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err);

/* These three divide the kernels into those asked for in the latest round, and the rest.
 * A plan that is to run needs LS_KEEP_ALL. */
void ls_kernel_cache_begin_round(ls_kernel_cache *cache, int threads, int64_t most_kept);
int64_t ls_kernel_cache_convolutions(const ls_kernel_cache *cache);
void ls_kernel_cache_release_rest(ls_kernel_cache *cache);

void ls_kernel_cache_free(ls_kernel_cache *cache);

#endif
