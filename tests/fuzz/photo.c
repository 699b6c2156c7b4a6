/* photo.c: JPEG and PNG, for our EXIF reader and the geometry round the decoders. */
#include <stdlib.h>

#include "data/image/photo.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ls_photo photo = {data, (int64_t)size};
    ls_photo_facts facts;
    ls_error err = {0};
    int status = ls_photo_describe(&facts, photo, &err);
    fuzz_check(status, &err);
    if (status || facts.height * facts.width > LS_MIB) return 0;
    uint64_t key = size;
    ls_framing framing = {
        .shape = {1, 1 + (int64_t)size % 13, 1 + (int64_t)size % 17, size % 3 ? 3 : 1}};
    ls_photo_decoder decoder = {0};
    ls_resampler resampler = {0};
    uint8_t *sample = malloc((size_t)ls_sample_elements(framing.shape));
    fuzz_check(ls_photo_decode(sample, &decoder, &resampler, photo, &framing,
                               size % 2 ? &key : NULL, &err),
               &err);
    free(sample);
    ls_buffer_free(&decoder.pixels);
    ls_buffer_free(&resampler.scratch);
    return 0;
}
