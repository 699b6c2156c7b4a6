/* writer.h: an HDF5 file that is written row by row, and appears whole or not at all. */
#ifndef LS_DATA_HDF5_WRITER_H
#define LS_DATA_HDF5_WRITER_H

#include "base/pool.h"
#include "data/element.h"

typedef struct ls_writer ls_writer;

enum { LS_MOST_COLUMNS = 6 };

/* One dataset of the file. They are numbered from 0 as they are added. */
typedef struct {
    const char *name;
    ls_row_form form; /* a row of text or of an encoded image is one element */
    int64_t rows;
    const char *layout; /* for an attribute of that name, or NULL */
} ls_column;

/* Sets `writer` even if it fails, for closing. */
int ls_writer_open(ls_writer **writer, const char *path, ls_error *err);
/* A number, or text, kept as an attribute of the file. */
int ls_writer_note(ls_writer *writer, const char *name, int64_t value, ls_error *err);
int ls_writer_note_text(ls_writer *writer, const char *name, const char *text, ls_error *err);
int ls_writer_add(ls_writer *writer, const ls_column *column, ls_error *err);
/* A number, kept as an attribute of one dataset. */
int ls_writer_note_on(ls_writer *writer, int column, const char *name, int64_t value,
                      ls_error *err);
/* The most memory that it takes with the columns so far, if no text is longer than a path. */
int64_t ls_writer_bytes(const ls_writer *writer);
/* `size` counts the terminator of text. */
int ls_writer_append(ls_writer *writer, int column, const void *row, int64_t size, ls_error *err);
/* Completes the file and lets go of its memory, but does not yet give it its name. */
int ls_writer_finish(ls_writer *writer, ls_error *err);
int ls_writer_publish(ls_writer *writer, ls_error *err);
/* Removes the file unless it was published. Accepts NULL. */
void ls_writer_close(ls_writer *writer);

typedef struct {
    int axes; /* 0 if there is no such dataset */
    int64_t width;
    ls_element element;
    bool has_attributes;
} ls_written_dataset;

typedef struct {
    ls_written_dataset datasets[LS_MOST_COLUMNS + 1];
    bool has_attributes, packed;
} ls_written_file;

/* Whether a file holds nothing but some of the datasets in `names`, stored as a writer would store
 * them. `names` ends with NULL, and `found` describes them in its order. */
bool ls_writer_recognize(ls_written_file *found, const char *path, const char *const *names);

#endif
