/* catalog.h: the files of a data set over all hosts, and which ranks can see each. */
#ifndef LS_DATA_CATALOG_H
#define LS_DATA_CATALOG_H

#include "comm/job.h"
#include "data/hdf5/contents.h"

/* The ranks that see some file. */
typedef struct {
    int *ranks;
    bool *includes; /* for each rank of the job */
    int count;
} ls_audience;

/* A file, or a group in one, that holds samples. */
typedef struct {
    ls_location location;
    const ls_contents *contents; /* NULL for a photo */
    const char *labels;          /* the file that holds them, or a photo's class */
    const void *values;          /* a photo's label, if a table gives it as numbers */
    const char *stand_in;        /* a temporary file that is read in place of those two, or NULL */
    int64_t first, rows;
    int64_t first_row; /* in the file: past 0 only where a broken photo was taken out before it */
    int64_t skipped;   /* such photos, in all the parts before it */
    int64_t first_block, block_rows;
    int audience;
    bool unlabelled; /* a photo from a table that has no labels */
    /* As they were when this rank listed them. Those that it does not see have neither. */
    const ls_stamps *stamps; /* the files that an HDF5 part is read from */
    uint64_t stamp;          /* a photo's */
} ls_part;

typedef struct {
    ls_part *parts;
    int64_t count;
    ls_audience *audiences;
    int audience_count, ranks;
    int64_t rows, blocks;
    int64_t block_rows;     /* the most in any block */
    bool has_class_names;   /* of photos, and they are wanted */
    const char *lost_class; /* one whose rows in a table were all skipped for want of a photo */
    ls_row_form photo_values;
    int64_t label_names; /* a digest of the columns that those came from, or 0 */
    uint64_t digest;
} ls_catalog;

typedef struct {
    lockstep_strings files, label_files;
    const ls_data_settings *settings;
    ls_label_need labels;
    bool as_listed; /* the names keep their order, instead of all files being sorted together */
    /* A temporary file that was packed from the others, to read instead, or NULL. The dataset
     * removes it and its folder. */
    const char *staged;
    ls_guide guide;
} ls_catalog_request;

/* Collective. The catalog has at least one row, and is the same on every rank. */
int ls_catalog_build(ls_catalog *catalog, lockstep_job *job, const ls_catalog_request *request,
                     ls_pool *pool, ls_error *err);

/* Loops over the parts go on by this, as the catalog may have been spilled. */
static inline const ls_part *ls_next_part(const ls_part *part) {
    ls_spill_step();
    return part + 1;
}

static inline ls_part *ls_part_at(const ls_catalog *catalog, int64_t index) {
    ls_spill_step();
    return &catalog->parts[index];
}

const ls_part *ls_part_with_row(const ls_catalog *catalog, int64_t row);
const ls_part *ls_part_with_block(const ls_catalog *catalog, int64_t block);
bool ls_part_is_encoded(const ls_part *part);
bool ls_part_has_labels(const ls_part *part);
ls_row_form ls_part_label_form(const ls_catalog *catalog, const ls_part *part);

/* The file to open for `name`, which is the part's path or its labels. */
static inline const char *ls_part_file(const ls_part *part, const char *name) {
    return part->stand_in ? part->stand_in : name;
}

/* The rank that takes a part's piece of work number `turn`. */
static inline int ls_reader_of(const ls_catalog *catalog, const ls_part *part, int64_t turn) {
    const ls_audience *audience = &catalog->audiences[part->audience];
    return audience->ranks[turn % audience->count];
}

/* A sample's row in its file. */
static inline int64_t ls_row_of(const ls_part *part, int64_t sample) {
    return sample - part->first + part->first_row;
}

/* "FILE, row 12". */
void ls_sample_place(char *place, size_t size, const ls_part *part, int64_t sample);
/* These put the place of a sample's input, or of its label, before an error's message. */
void ls_place_input(ls_error *err, const ls_part *part, int64_t sample);
void ls_place_label(ls_error *err, const ls_part *part, int64_t sample);

#endif
