/* reader.h: a dataset's rows, from their files to the form in which they are delivered.
 *
 * Rows are fetched a run at a time, and then taken one by one. One thread to a reader.
 */
#ifndef LS_DATA_LOADER_READER_H
#define LS_DATA_LOADER_READER_H

#include "data/internals.h"
#include "data/label.h"

typedef struct ls_reader ls_reader;

/* The most rows that will be fetched at once. No run is longer than its part's blocks. */
typedef struct {
    int64_t inputs, labels;
    bool training; /* samples get their training size, crop and retouching */
} ls_run_limits;

/* What a reader, and libraries on its behalf, take. */
int64_t ls_reader_bytes(const ls_dataset *dataset, ls_run_limits limits);
/* Sets `reader` even if it fails, for closing. */
int ls_reader_open(ls_reader **reader, ls_dataset *dataset, ls_run_limits limits, ls_error *err);
void ls_reader_close(ls_reader *reader); /* accepts NULL */
const ls_dataset *ls_reader_dataset(const ls_reader *reader);

/* `first` and `sample` are numbers in the dataset. A run lies within one part. */
int ls_fetch_inputs(ls_reader *reader, int64_t first, int64_t count, ls_error *err);
int ls_fetch_labels(ls_reader *reader, int64_t first, int64_t count, ls_error *err);
/* Fetches a photo so that only what is looked at takes memory, or a read. The second is for going
 * on to decode it. */
int ls_fetch_header(ls_reader *reader, int64_t sample, ls_error *err);
int ls_fetch_rest(ls_reader *reader, ls_error *err);

/* `key` is the epoch's, which only training needs. */
int ls_take_input(void *input, ls_reader *reader, int64_t sample, uint64_t key, ls_error *err);

typedef struct {
    int64_t length; /* without the zeros at its end */
    int64_t greatest;
} ls_sequence_facts;

/* Checks the whole sequence, and gives its first `room` tokens, padded with 0. */
int ls_take_tokens(int32_t *tokens, int64_t room, ls_sequence_facts *facts, ls_reader *reader,
                   int64_t sample, ls_error *err);
/* What `ignore_label` names gives class 0, a value of NaN, or an empty label. */
int ls_take_target(void *target, ls_reader *reader, int64_t sample, ls_error *err);
int ls_take_label(ls_label label, ls_reader *reader, int64_t sample, ls_error *err);

/* The same as they are stored, until the next fetch. */
const void *ls_stored_input(int64_t *size, const ls_reader *reader, int64_t sample);
const void *ls_stored_label(const ls_reader *reader, int64_t sample);

/* The class that a label stands for, or -1. */
int64_t ls_class_of(const ls_dataset *dataset, const char *label);

#endif
