/* dataset.h: a set of samples, numbered from 0 through its files in order of name.
 *
 * Hosts may each see some of the files, or none. Functions that take a dataset and can fail are
 * collective, and fail with the same error on all ranks.
 */
#ifndef LS_DATA_DATASET_H
#define LS_DATA_DATASET_H

#include <stddef.h>

#include "comm/job.h"
#include "data/record.h"
#include "data/space.h"
#include "data/target_sums.h"

typedef struct ls_dataset ls_dataset;

/* A sample as a loader delivers it. */
typedef struct {
    /* n is 1. A signal has h = 1, and a vector w = 1 too. A volume's planes all lie in h. */
    ls_shape shape;
    int axes; /* besides channels: 3 for a volume, 2 for an image, 1 for a signal, 0 for a vector */
    ls_dtype stored;    /* LS_U8, LS_U16 or LS_F32; LS_I32 for a signal of tokens, padded with 0 */
    bool planar;        /* channels first */
    int64_t values;     /* floats in a target of values; 0 if it is an int32 class */
    int64_t vocabulary; /* every token is below it; 0 if that is left to the model */
    int64_t depth;      /* of a volume */
    bool masked;        /* it has a target for each pixel */
} ls_sample_form;

static inline ls_size ls_size_of(const ls_sample_form *form) {
    int64_t depth = form->axes == 3 ? form->depth : 1;
    return (ls_size){{depth, form->shape.h / depth, form->shape.w}};
}

static inline void ls_set_size(ls_sample_form *form, ls_size size) {
    form->depth = size.at[LS_DEPTH];
    form->shape.h = ls_times(size.at[LS_DEPTH], size.at[LS_HEIGHT]);
    form->shape.w = size.at[LS_WIDTH];
}

static inline int64_t ls_pixel_count(const ls_sample_form *form) {
    return ls_times(form->shape.h, form->shape.w);
}

static inline int64_t ls_sample_bytes(const ls_sample_form *form) {
    return ls_times(ls_sample_elements(form->shape), ls_dtype_bytes(form->stored));
}

static inline int64_t ls_target_bytes(const ls_sample_form *form) {
    return ls_times(4 * ls_max(form->values, 1), form->masked ? ls_pixel_count(form) : 1);
}

/* As training gets it. */
static inline ls_sample_form ls_training_form(ls_sample_form form, const ls_data_settings *data) {
    if (data->train_size) form.shape.h = form.shape.w = data->train_size;
    return form;
}

typedef struct {
    int64_t count;
    const char *const *names; /* valid UTF-8, in order; NULL if labels are the indexes themselves */
    bool numeric;             /* the names are integers, and are sorted as such */
} ls_classes;

typedef enum { LS_NO_TARGETS, LS_CLASS_TARGETS, LS_VALUE_TARGETS } ls_targets;

typedef struct {
    const ls_data_settings *settings; /* must outlive the dataset */
    lockstep_strings files, label_files;
    ls_targets targets;
    /* The shape and axes that the model takes, or NULL to go by `settings` and the files. It
     * settles an ambiguous layout; samples of another shape are refused. For photos, 0 channels
     * leaves those to the files. */
    const ls_sample_form *expected;
    /* The model takes tokens. That also follows from `expected`, or from rows of varying length. */
    bool tokens;
    int axes, least_axes;        /* of space, that the model takes; 0 if that is left to the data */
    lockstep_strings vocabulary; /* the words that the model's tokens stand for, if it has any */
    bool wants_colour;           /* photos get three channels even if all are grey */
    const char *columns;         /* as in the facts of the data that the model was trained on */
    ls_guide guide;
    bool amounts;       /* a mask holds real values, and not classes or yeses */
    bool whole;         /* images of any size are stretched to the sample's, and not cropped */
    bool trains;        /* it is the training data */
    bool resumes;       /* `shape` is what an earlier run found, and not the user's word */
    bool needs_classes; /* refuse labels that may not be the classes they seem to be */
    ls_classes earlier_classes; /* of the starting model, which are not in doubt */
} ls_dataset_request;

typedef struct {
    int64_t samples; /* at least 1 */
    ls_sample_form form;
    bool photos;             /* decoded from image files */
    bool named;              /* each sample is a file */
    uint64_t fingerprint;    /* of counts, shapes and some content; not of paths, hosts or ranks */
    uint64_t packing_digest; /* of what NetCDF's attributes make of the inputs */
    uint64_t label_digest;   /* of every label, once they are checked; before that, 0 */
    uint64_t input_digest;   /* of every input, if pack wrote them all; otherwise 0 */
    ls_guide guide;          /* for other files like these */
    bool whole;              /* every image is shown whole */
    bool gaps;               /* inputs may have missing values */
    /* An input, from what it would be without those attributes. `scale` is NaN if files differ. */
    struct {
        double scale, offset;
    } unpacking;
    int64_t greatest_token;
    lockstep_strings vocabulary; /* of a file that was packed from text: token i is word i */
    const char *columns;         /* how a table became samples (table/record.h), or NULL */
    ls_target_sums target_sums;  /* of the training data's real targets, once they are checked */
} ls_dataset_facts;

/* Sets `dataset` even if it fails, for closing. */
int ls_dataset_open(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                    ls_error *err);
/* The second part of opening, for a dataset that is only listed. Of the request, it looks at what
 * is not about files. */
int ls_dataset_settle(ls_dataset *dataset, const ls_dataset_request *request, ls_error *err);
void ls_dataset_close(ls_dataset *dataset); /* accepts NULL */
const ls_dataset_facts *ls_dataset_describe(const ls_dataset *dataset);

/* A dataset with class targets needs one of these two before it is loaded. Each checks every
 * label. The first works the classes out, given their number or 0; they last until close. */
int ls_dataset_find_classes(ls_classes *classes, ls_dataset *dataset, int64_t declared,
                            ls_error *err);
int ls_dataset_adopt_classes(ls_dataset *dataset, const ls_classes *classes, ls_error *err);
/* Samples in each class, once they are known. */
const int64_t *ls_dataset_class_counts(const ls_dataset *dataset);

/* Likewise one with value targets. For bce they must be `probabilities`. */
int ls_dataset_check_targets(ls_dataset *dataset, bool probabilities, ls_error *err);
/* After those: makes and adopts the split that `validation_split` asks for, if any. */
int ls_dataset_choose_split(ls_split *split, ls_dataset *dataset, int64_t seed, ls_error *err);

/* After ls_full_scale, over a fixed sample, without missing values. It lasts until close. */
int ls_dataset_measure(ls_spread *spread, ls_dataset *dataset, ls_error *err);

/* These are not collective. */
/* `split` is for as many samples, and what it points to must outlive the dataset. */
void ls_dataset_adopt_split(ls_dataset *dataset, const ls_split *split);
/* From now on a missing input is its channel's number in `fill`, which must outlive the dataset. */
void ls_dataset_fill_gaps(ls_dataset *dataset, ls_numbers fill);
/* These two need it only listed, and go by its first file. The first is for photos, and for uint8
 * arrays that `image_size` can resize. */
bool ls_dataset_holds_images(const ls_dataset *dataset, bool arrays_too);
bool ls_dataset_has_rows_for(const ls_dataset *dataset, const ls_sample_form *form,
                             ls_layout layout);
/* Refuses a token that is not below `size`, naming its row. Every rank gets the same answer. */
int ls_dataset_check_tokens(const ls_dataset *dataset, int64_t size, ls_error *err);
const char *ls_dataset_name(const ls_dataset *dataset); /* the first that it was given by */
/* Its file, and its row in that. For rank 0. */
void ls_dataset_name_sample(char *name, size_t size, const ls_dataset *dataset, int64_t sample);
/* What a plan counts for its lists, which may keep more in memory if there is room. */
int64_t ls_dataset_list_bytes(const ls_dataset *dataset);
int64_t ls_dataset_bytes_read(const ls_dataset *dataset); /* by this rank */

#endif
