#include "passes/kernel_cache.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static bool matches(const ls_cached_kernel *entry, const ls_kernel_desc *desc, int64_t limit) {
    /* Descriptors have no padding, and floats that differ in a bit may as well be two kernels. */
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
    return entry->workspace_limit == limit && !memcmp(&entry->desc, desc, sizeof *desc);
}

int ls_kernel_cache_get(const ls_cached_kernel **found, ls_kernel_cache *cache,
                        const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    ls_cached_kernel **chain =
        &cache->chains[crc32(0, (const Bytef *)desc, sizeof *desc) % LS_CACHE_CHAINS];
    ls_cached_kernel *entry = *chain;
    while (entry && (entry->threads != cache->threads || !matches(entry, desc, workspace_limit)))
        entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry))) return LS_FAIL(err, "no memory left for a kernel");
        *entry = (ls_cached_kernel){
            .desc = *desc, .workspace_limit = workspace_limit, .threads = cache->threads};
        int status = cache->backend->prepare(&entry->kernel, &entry->needs, cache->device,
                                             &entry->desc, workspace_limit, err);
        if (cache->comm) ls_comm_pulse(cache->comm);
        if (status) {
            cache->backend->release(entry->kernel);
            free(entry);
            return status;
        }
        entry->next = *chain;
        *chain = entry;
    }
    entry->last_round = cache->round;
    *found = entry;
    return 0;
}

void ls_kernel_cache_begin_round(ls_kernel_cache *cache, int threads) {
    cache->round++;
    if (!cache->backend->set_threads) return;
    cache->threads = threads;
    cache->backend->set_threads(cache->device, threads);
}

int64_t ls_kernel_cache_convolutions(const ls_kernel_cache *cache) {
    int64_t count = 0;
    for (int i = 0; i < LS_CACHE_CHAINS; i++)
        for (const ls_cached_kernel *entry = cache->chains[i]; entry; entry = entry->next)
            count += entry->last_round == cache->round && ls_is_convolution(entry->desc.kind);
    return count;
}

void ls_kernel_cache_release_rest(ls_kernel_cache *cache) {
    for (int i = 0; i < LS_CACHE_CHAINS; i++)
        for (ls_cached_kernel **link = &cache->chains[i], *entry; (entry = *link);) {
            if (entry->last_round == cache->round) {
                link = &entry->next;
                continue;
            }
            *link = entry->next;
            cache->backend->release(entry->kernel);
            free(entry);
        }
}

void ls_kernel_cache_free(ls_kernel_cache *cache) {
    cache->round++;
    ls_kernel_cache_release_rest(cache);
}
