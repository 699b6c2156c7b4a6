/* footprint.c: the memory that an open dataset takes, apart from its readers'. */
#include <string.h>

#include "data/internals.h"
#include "data/room.h"
#include "data/volume/volumes.h"

/* With room for their paths. */
enum { BYTES_PER_PHOTO = 512, BYTES_PER_HDF5_FILE = 4096 };
/* A channel's mean and deviation, as they were measured and as they are used. */
enum { BYTES_PER_CHANNEL = 32 };
/* A name is in the dataset and in any model that the run started from. One that is trained on is
 * also in JSON while a file's header is made, and in the headers of a model and a checkpoint. */
enum { BYTES_PER_NAME = 128, COPIES = 4, BYTES_PER_SAVED_NAME = 256, SAVED_COPIES = 10 };

int64_t ls_dataset_list_bytes(const ls_dataset *dataset) {
    const ls_catalog *catalog = &dataset->catalog;
    int64_t bytes = catalog->count * (dataset->facts.named ? BYTES_PER_PHOTO : BYTES_PER_HDF5_FILE);
    if (dataset->volumes) bytes = dataset->volumes->count * BYTES_PER_HDF5_FILE;
    if (dataset->named_by_origin) bytes += catalog->rows * BYTES_PER_PHOTO;
    return ls_min(bytes, LS_LIST_BYTES);
}

static int64_t volume_bytes(const ls_volumes *volumes) {
    if (!volumes) return 0;
    return volumes->reader_bytes + LS_MASK_VALUES * LS_SIZEOF(int16_t) +
           (volumes->foreground ? LS_FOREGROUND_PLACES * LS_SIZEOF(int64_t) : 0);
}

int64_t ls_dataset_bytes(const ls_dataset *dataset) {
    const ls_dataset_facts *facts = &dataset->facts;
    int64_t names = facts->vocabulary.count + dataset->class_names.count;
    int64_t letters =
        dataset->name_letters + (facts->columns ? (int64_t)strlen(facts->columns) : 0);
    return ls_dataset_list_bytes(dataset) + volume_bytes(dataset->volumes) +
           names * (dataset->trains ? BYTES_PER_SAVED_NAME : BYTES_PER_NAME) +
           letters * (dataset->trains ? SAVED_COPIES : COPIES) +
           facts->form.shape.c * BYTES_PER_CHANNEL + dataset->class_count * LS_SIZEOF(int64_t) +
           (dataset->settings->ignore_label ? facts->samples / 8 : 0);
}
