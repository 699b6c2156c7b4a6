/* array_file.h: the inputs and labels in one file of IDX, CIFAR, .npy, .npz or MATLAB 5. */
#ifndef LS_DATA_PACK_ARRAY_FILE_H
#define LS_DATA_PACK_ARRAY_FILE_H

#include "data/blank_watch.h"
#include "data/pack/container.h"

/* A zeroed one is closed. A file of labels alone has them in `labels`. */
typedef struct {
    ls_container container;
    ls_rows inputs, labels;
    ls_row_form input_form, label_form;
    int64_t rows;
    bool has_labels;
    bool guessed;         /* only the labels' shape suggests them */
    int64_t rises, falls; /* of those, from row to row */
    double last_label;
    ls_blank_watch watches[2]; /* of the inputs, and of the labels */
    const char *names[2];      /* likewise, if they were chosen from a whole container */
} ls_array_file;

/* Reads the headers, and closes what was open. `name` may be FILE:NAME. With `one_sample`, each
 * array is one row. */
int ls_array_file_open(ls_array_file *file, const char *name, const ls_source_request *request,
                       bool one_sample, ls_error *err);
/* Checks the sizes, before the first record. */
int ls_array_file_start(ls_array_file *file, ls_error *err);
int ls_array_file_next(ls_record *record, ls_array_file *file, ls_error *err);
void ls_array_file_close(ls_array_file *file);

/* Gives the source the file's forms if it is the first, and otherwise refuses other ones. */
int ls_adopt_forms(ls_pack_source *source, const ls_array_file *file, const char *name, bool first,
                   ls_error *err);

#endif
