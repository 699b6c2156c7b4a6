/* photo.c: every format, for our BMP and EXIF readers and what surrounds the decoders. */
#include <stdlib.h>

#include "data/image/photo.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ls_photo photo = {data, (int64_t)size};
    ls_photo_facts facts;
    ls_error err = {0};
    int status = ls_photo_describe(&facts, photo, &err);
    fuzz_check(status, &err);
    if (status || facts.height * facts.width > LS_MIB || facts.work + facts.library > 32 * LS_MIB)
        return 0;
    uint64_t key = size;
    ls_framing framing = {
        .shape = {1, 1 + (int64_t)size % 13, 1 + (int64_t)size % 17, size % 3 ? 3 : 1}};
    ls_photo_decoder decoder = {0};
    ls_resampler resampler = {0};
    bool deep = size % 5 < 2;
    void *sample = malloc((size_t)ls_sample_elements(framing.shape) << deep);
    status = ls_photo_decode(sample, deep, &decoder, &resampler, photo, &framing,
                             size % 2 ? &key : NULL, &err);
    fuzz_check(status, &err);
    int64_t planned = facts.work + ls_photo_pixel_bytes(facts.height * facts.width,
                                                        ls_max(facts.height, facts.width),
                                                        facts.deep, framing.shape);
    if (decoder.pixels.capacity > planned || (!status && resampler.rows_done != resampler.height))
        abort();
    if (size % 7 == 0) fuzz_check(ls_photo_check(&decoder, photo, &err), &err);
    free(sample);
    ls_buffer_free(&decoder.pixels);
    ls_buffer_free(&resampler.scratch);
    return 0;
}
