/* volumes.h: a data set whose samples are images or volumes of any size, each with a mask.
 *
 * No sample is read whole: any rank reads any window of it, and so must see every file.
 */
#ifndef LS_DATA_VOLUME_VOLUMES_H
#define LS_DATA_VOLUME_VOLUMES_H

#include "data/dataset.h"

typedef struct ls_stack ls_stack;
typedef struct ls_window_reader ls_window_reader;

/* Labelled pixels, each the number of one in the whole data set. */
enum { LS_FOREGROUND_PLACES = 1 << 16 };
enum { LS_MASK_VALUES = 1 << 16 }; /* a class mask holds whole numbers below this */

typedef struct ls_volumes {
    ls_stack *stacks;
    int64_t count, pixels;
    int axes;
    int64_t channels, mask_channels;
    ls_size largest; /* along each axis */
    bool same_size;
    bool seems_masked;  /* which is known even if opening fails */
    bool splits_stacks; /* and not their samples */

    ls_answer_kind answer;
    ls_mask_record masks;
    int16_t *class_of; /* each value of a class mask, or -1 */
    int64_t counted_targets;
    int64_t *foreground, foreground_count;

    bool draws_patches;       /* and not each sample once */
    ls_window_reader *reader; /* NULL if there was no room for it */
    int64_t reader_bytes;
} ls_volumes;

typedef struct {
    char text[768];
} ls_raster_name;

/* Collective. Of `expected` it takes the channels. The dataset's form is that of its largest
 * sample. Sets `dataset` even if it fails, for closing. */
int ls_volumes_open(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                    ls_error *err);

/* ---- samples.c ---- */

/* NULL for any other kind of dataset. */
const ls_volumes *ls_volumes_of(const ls_dataset *dataset);
ls_size ls_sample_size(const ls_dataset *dataset, int64_t sample);
bool ls_volumes_hold_out(const ls_dataset *dataset, int64_t sample);
bool ls_is_read_from(const ls_dataset *dataset, const char *path);
ls_raster_name ls_first_mask_name(const ls_dataset *dataset);
/* "22 images of [512,512] with 1 channel" */
ls_phrase ls_volumes_text(const ls_dataset *dataset);

/* Neighbouring slices are alike, so whole files or groups are held out if there are enough. For
 * ls_dataset_adopt_split: returns how many samples that makes. */
int64_t ls_volumes_split(ls_dataset *dataset, const ls_split *split);
/* Gives training its windows, and an epoch its length. The split must be adopted. */
void ls_volumes_set_window(ls_dataset *dataset, ls_size size, bool draws_patches);

/* ---- window.c: any thread may read, and they take turns. Channels come last. ---- */

/* The box may reach past the sample. There it has the setting `mean`, which the model sees as 0.
 */
int ls_read_inputs(float *inputs, ls_dataset *dataset, int64_t sample, ls_box box, ls_error *err);
/* Classes as int32, or floats, as a loss takes them. Past the sample they are ignored. */
int ls_read_targets(void *targets, ls_dataset *dataset, int64_t sample, ls_box box, ls_error *err);

/* "FILE:/label, sample 3 at [17,40]" */
ls_raster_name ls_pixel_place(const ls_volumes *volumes, bool of_mask, int64_t sample, ls_box box,
                              int64_t pixel);

/* ---- survey.c: these are collective. One of the first two reads every mask. ---- */

/* For training. `declared` is the number of outputs, or 0. Sets `classes` only for class masks. */
int ls_volumes_find_classes(ls_classes *classes, ls_dataset *dataset, ls_answer_kind answer,
                            int64_t declared, ls_error *err);
int ls_volumes_adopt_classes(ls_dataset *dataset, ls_answer_kind answer, const ls_classes *classes,
                             int64_t outputs, ls_error *err);

/* What stands for a class in a mask. */
int64_t ls_value_of_class(const ls_classes *classes, int64_t index);

#endif
