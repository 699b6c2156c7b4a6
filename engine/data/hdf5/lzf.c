#include "data/hdf5/lzf.h"

#include <hdf5.h>
#include <string.h>

/* A control byte under 32 comes before that many literal bytes, plus 1. Any other starts a copy of
 * earlier output: three bits of length (7 means that a byte more follows), then 13 of distance. */
size_t ls_lzf_expand(uint8_t *out, const uint8_t *in, size_t size) {
    size_t made = 0;
    for (const uint8_t *end = in + size; in < end;) {
        size_t control = *in++, left = (size_t)(end - in), length = control >> 5;
        if (!length) {
            if (left < control + 1) return 0;
            if (out) memcpy(out + made, in, control + 1);
            in += control + 1;
            made += control + 1;
            continue;
        }
        if (left < (length == 7 ? 2 : 1)) return 0;
        if (length == 7) length += *in++;
        size_t distance = ((control & 31) << 8 | *in++) + 1;
        if (distance > made) return 0;
        for (size_t i = 0; out && i < length + 2; i++)
            out[made + i] = out[made + i - distance];
        made += length + 2;
    }
    return made;
}

static size_t filter(unsigned flags, size_t count, const unsigned *values, size_t size,
                     size_t *capacity, void **bytes) {
    enum { CHUNK_BYTES = 2 }; /* the value in which h5py records that */
    size_t expanded = flags & H5Z_FLAG_REVERSE ? ls_lzf_expand(NULL, *bytes, size) : 0;
    size_t room =
        count > CHUNK_BYTES && values[CHUNK_BYTES] > expanded ? values[CHUNK_BYTES] : expanded;
    /* HDF5 takes a whole chunk from the result, however short that is. */
    void *out = expanded ? H5allocate_memory(room, true) : NULL;
    if (!out) return 0;
    ls_lzf_expand(out, *bytes, size);
    H5free_memory(*bytes);
    *bytes = out;
    *capacity = room;
    return expanded;
}

bool ls_register_lzf(void) {
    static const H5Z_class2_t lzf = {.version = H5Z_CLASS_T_VERS,
                                     .id = LS_LZF_FILTER,
                                     .decoder_present = 1,
                                     .name = "lzf",
                                     .filter = filter};
    return H5Zregister(&lzf) >= 0;
}
