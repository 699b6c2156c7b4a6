/* internals.h: what a dataset is made of, for this folder alone. */
#ifndef LS_DATA_INTERNALS_H
#define LS_DATA_INTERNALS_H

#include "data/catalog.h"
#include "data/dataset.h"
#include "data/image/framing.h"
#include "data/image/photo.h"
#include "data/text/lexicon.h"

struct ls_dataset {
    lockstep_job *job;
    const ls_data_settings *settings;
    bool trains, wants_colour, needs_classes;
    lockstep_strings files, label_files; /* as they were named */
    const char *staged;                  /* a temporary file that stands in for them, or NULL */
    const char **sample_files;           /* on rank 0, if it was made from a file for each sample */
    bool named_by_origin;                /* on every rank, if so */
    ls_targets targets;
    ls_pool pool;
    ls_pool own_pool; /* for what is too busy to spill */
    ls_catalog catalog;
    struct ls_volumes *volumes; /* in place of that, for images with masks */
    ls_classes earlier_classes;
    ls_dataset_facts facts;

    ls_shape stored_shape; /* of arrays, before they are framed */
    ls_framing framing;
    ls_photo_needs photo_needs; /* the most that any photo needs */
    int64_t greatest_token_at;

    int64_t class_count;
    ls_lexicon class_names; /* empty if labels are indexes */
    int64_t *class_counts;
    int64_t name_letters;  /* in all the class names and words */
    bool sorted;           /* neighbours share a class far more often than chance would have it */
    double ignored_number; /* `ignore_label`, if `ignores_number` */
    bool ignores_number;
    uint64_t *ignored; /* a bit for each sample, or NULL */
    ls_split split;
    int64_t subset_samples[LS_SUBSETS];
    ls_numbers fill; /* while it is empty, missing inputs stay NaN */

    atomic_int_least64_t bytes_read;
};

static inline bool ls_is_ignored(const ls_dataset *dataset, int64_t sample) {
    return dataset->ignored && dataset->ignored[sample / 64] >> sample % 64 & 1;
}

static inline ls_sample_form ls_delivered_form(const ls_dataset *dataset, bool training) {
    return training ? ls_training_form(dataset->facts.form, dataset->settings)
                    : dataset->facts.form;
}

/* What all ways of opening start with. Sets `dataset` even if it fails, for closing. */
int ls_dataset_begin(ls_dataset **dataset, lockstep_job *job, const ls_data_settings *settings,
                     lockstep_strings files, ls_error *err);
void ls_dataset_take_request(ls_dataset *dataset, const ls_dataset_request *request);

/* The first part of opening, after which rows can be read as they are stored. Sets `dataset` even
 * if it fails, for closing. */
int ls_dataset_list(ls_dataset **dataset, lockstep_job *job, const ls_catalog_request *request,
                    ls_error *err);

/* Takes out broken photos if asked to, and gives the text of LS_PHOTOS_ATTRIBUTE. */
int ls_survey_photos_to_pack(const char **extremes, ls_dataset *dataset, ls_error *err);
/* Collective: settles the form of encoded photos, and takes out broken ones if asked to. */
int ls_survey_photos(ls_dataset *dataset, const ls_sample_form *wanted, ls_error *err);
/* Collective: settles the form of sequences. */
int ls_survey_tokens(ls_dataset *dataset, const ls_sample_form *wanted, lockstep_strings vocabulary,
                     ls_error *err);
/* Collective: adds up what each rank has put in the facts' `target_sums`. */
int ls_total_target_sums(ls_dataset *dataset, ls_error *err);
/* What it holds itself, or makes others hold, while it is read. */
int64_t ls_dataset_bytes(const ls_dataset *dataset);
/* Like ls_loader_advice, for what does no harm unless memory is short. */
bool ls_layout_caution(char *advice, size_t size, const ls_dataset *dataset);

#endif
