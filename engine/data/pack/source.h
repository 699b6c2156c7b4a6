/* source.h: files of one kind, as a single run of samples. */
#ifndef LS_DATA_PACK_SOURCE_H
#define LS_DATA_PACK_SOURCE_H

#include "comm/job.h"
#include "config/settings.h"
#include "data/hdf5/contents.h"
#include "data/pack/hints.h"

/* A row as the writer takes it. It lasts until the next is read. */
typedef struct {
    const void *bytes;
    int64_t size;
} ls_field;

typedef struct {
    ls_field input, label;
} ls_record;

/* Whether a table's cell names a file. Without `holds`, it does if it ends as photos do. */
typedef struct {
    bool (*holds)(const void *context, const char *cell);
    const void *context;
} ls_file_test;

typedef struct {
    lockstep_job *job;
    const ls_data_settings *settings;
    lockstep_strings names;
    bool wants_inputs, wants_labels; /* a label file gives only the second */
    int64_t samples;                 /* that a label file must have */
    lockstep_strings vocabulary;     /* for text; if it has no words, the settings decide */
    ls_model_hints model;
    bool wants_names; /* a table's input is the name of a file, as text */
    ls_file_test files;
    bool silent;
    lockstep_strings label_files; /* a table among them labels photos and other files by name */
} ls_source_request;

typedef struct ls_pack_source ls_pack_source;

struct ls_pack_source {
    ls_source_request request;
    ls_pool pool;
    lockstep_strings paths; /* what the names stand for */

    /* Opening sets these. */
    int64_t rows;
    ls_row_form inputs, labels;
    bool has_labels;
    bool named;           /* each sample is one of the paths */
    const char *names[2]; /* of the inputs and the labels in a container, or NULL */
    ls_layout layout;
    lockstep_strings vocabulary;
    const char *columns;        /* the record of a table, or NULL */
    const char *photo_extremes; /* the text of LS_PHOTOS_ATTRIBUTE, or NULL */
    struct {
        uint64_t set, order; /* digests, or 0 */
        bool shuffled;       /* they are the rows' numbers, out of order */
    } keys;                  /* a table's column of IDs */
    int64_t label_names; /* a digest of those of a table's columns of labels, if it has several */
    bool headless;       /* a table whose first row was taken for data */
    int64_t line;        /* of the row last read from a table */
    void *state;
    int (*next)(ls_record *record, ls_pack_source *source, ls_error *err);
    void (*close)(ls_pack_source *source);
};

/* The files' first bytes say which kind they are. Close `source` even if this fails. */
int ls_source_open(ls_pack_source *source, const ls_source_request *request, ls_error *err);
void ls_source_close(ls_pack_source *source); /* accepts a zeroed one */

/* Two of the kinds: CSV; HDF5 and photos. Those of arrays are in array_list.h. */
int ls_open_table(ls_pack_source *source, ls_error *err);
int ls_open_stored(ls_pack_source *source, ls_error *err);

const ls_log *ls_source_log(const ls_pack_source *source);
bool ls_names_a_file(const ls_source_request *request, const char *cell);
/* The values in a sample, by the model or else by `shape`, or 0. */
int64_t ls_sample_values(const ls_source_request *request);

/* Shows that long work goes on, and fails if the job has been asked to stop. */
int ls_pack_attend(lockstep_job *job, ls_error *err);
/* The size of the files, if they are of a kind that only pack reads, or else -1. */
int64_t ls_bytes_to_pack(lockstep_job *job, const ls_data_settings *settings,
                         lockstep_strings names);

#endif
