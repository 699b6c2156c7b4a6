/* header.h: what the start of an IDX, .npy or CIFAR file says about the rows after it. */
#ifndef LS_DATA_PACK_HEADER_H
#define LS_DATA_PACK_HEADER_H

#include "config/settings.h"
#include "data/element.h"
#include "data/pack/stream.h"

typedef struct {
    int64_t offset; /* of the first row */
    int64_t rows;
    ls_row_form form; /* for text, element.bytes is the room that it has in the file */
    bool big_endian;
    bool fortran;    /* the first axis varies fastest */
    bool reversed;   /* it does so within each row, and the rows follow each other */
    bool scalar;     /* there is no axis at all, so one row */
    bool odd;        /* of a type that is not read */
    bool wide_text;  /* UTF-32 */
    int label_bytes; /* before each row */
    int label_index; /* which of those is the label */
} ls_array_header;

/* Reads from the start of the stream. The caller checks the sizes. */
typedef int ls_header_parser(ls_array_header *header, ls_byte_stream *stream,
                             const ls_data_settings *settings, ls_error *err);

ls_header_parser ls_parse_npy; /* which needs no settings */
#define LS_ODD_NPY                                                                               \
    "holds objects, records or another type that is not plain numbers or text; convert it with " \
    "astype() and save it again"

/* Goes by a file's name and first bytes. Returns NULL for another kind of file. */
ls_header_parser *ls_header_parser_for(const char *path, const char *start, int64_t size);

#endif
