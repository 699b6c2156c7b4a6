/* digest.h: a running hash, to tell data apart by accident and not against an adversary. */
#ifndef LS_DATA_DIGEST_H
#define LS_DATA_DIGEST_H

#include <zlib.h>

#include "kernels/random.h"

static inline uint64_t ls_digest(uint64_t digest, const void *bytes, int64_t size) {
    return ls_random(ls_random(digest, size), (int64_t)crc32_z(0, bytes, (size_t)size));
}

#endif
