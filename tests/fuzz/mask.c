/* mask.c: a TIFF stack or a photo, as an image that is its own mask. */
#include "data/room.h"
#include "data/volume/volumes.h"
#include "fuzz.h"

static int read_corner(ls_dataset *dataset, ls_error *err) {
    enum { SIDE = 40, MOST_CHANNELS = 4 };
    static float values[SIDE * SIDE * MOST_CHANNELS];
    const ls_volumes *volumes = ls_volumes_of(dataset);
    if (!volumes->reader || volumes->pixels > LS_MIB || volumes->channels > MOST_CHANNELS) return 0;
    ls_classes classes;
    LS_TRY(ls_read_inputs(values, dataset, 0, (ls_box){{{0, -3, 5}}, {{1, SIDE, SIDE}}}, err));
    return ls_volumes_find_classes(&classes, dataset, LS_REAL_VALUES, 0, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const ls_data_settings settings;
    const char *path = fuzz_file("mask.tif", data, size);
    ls_dataset_request request = {&settings, {&path, 1}, {&path, 1}, .targets = LS_VALUE_TARGETS};
    ls_dataset *dataset = NULL;
    ls_error err = {0};
    int status = ls_room_set(64 * LS_MIB, &err);
    if (!status) status = ls_volumes_open(&dataset, fuzz_job(), &request, &err);
    fuzz_check(status ? status : read_corner(dataset, &err), &err);
    ls_dataset_close(dataset);
    return 0;
}
