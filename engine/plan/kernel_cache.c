#include "plan/kernel_cache.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/random.h"

static bool matches(const ls_cached_kernel *entry, const ls_kernel_desc *desc, int64_t limit) {
    /* Descriptors have no padding, and floats that differ in a bit may as well be two kernels. */
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
    return entry->workspace_limit == limit && !memcmp(&entry->desc, desc, sizeof *desc);
}

/* Its terms do not wait for each other, as a long plan asks for a million kernels. */
static uint64_t hash_of(const ls_kernel_desc *desc) {
    uint64_t sum = 0, word;
    for (size_t at = 0; at < sizeof *desc; at += sizeof word) {
        memcpy(&word, (const char *)desc + at, sizeof word);
        sum += word * (at * at + 1);
    }
    return ls_random(sum, 0);
}

static void release(ls_kernel_cache *cache, ls_cached_kernel *entry) {
    cache->kept -= entry->kernel != NULL;
    cache->backend->release(entry->kernel);
    entry->kernel = NULL;
}

static int prepare(ls_kernel_cache *cache, ls_cached_kernel *entry, ls_error *err) {
    int status = cache->backend->prepare(&entry->kernel, &entry->needs, cache->device, &entry->desc,
                                         entry->workspace_limit, err);
    if (cache->comm) ls_comm_pulse(cache->comm);
    cache->kept += entry->kernel != NULL;
    if (status || cache->kept > cache->most_kept) release(cache, entry);
    return status;
}

int ls_kernel_cache_get(const ls_cached_kernel **found, ls_kernel_cache *cache,
                        const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    ls_cached_kernel **chain = &cache->chains[hash_of(desc) % LS_CACHE_CHAINS];
    ls_cached_kernel *entry = *chain;
    while (entry && (entry->threads != cache->threads || !matches(entry, desc, workspace_limit)))
        entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry))) return LS_FAIL(err, "no memory left for a kernel");
        *entry = (ls_cached_kernel){
            .desc = *desc, .workspace_limit = workspace_limit, .threads = cache->threads};
        int status = prepare(cache, entry, err);
        if (status) {
            free(entry);
            return status;
        }
        entry->next = *chain;
        *chain = entry;
    } else if (!entry->kernel && cache->most_kept == LS_KEEP_ALL) {
        LS_TRY(prepare(cache, entry, err));
    }
    entry->last_round = cache->round;
    *found = entry;
    return 0;
}

void ls_kernel_cache_begin_round(ls_kernel_cache *cache, int threads, int64_t most_kept) {
    if (cache->kept >= most_kept) ls_kernel_cache_release_rest(cache);
    cache->round++;
    cache->most_kept = most_kept;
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
            release(cache, entry);
            free(entry);
        }
}

void ls_kernel_cache_free(ls_kernel_cache *cache) {
    cache->round++;
    ls_kernel_cache_release_rest(cache);
}
