/* safetensors.h: reads the safetensors format, and writes its header.
 *
 * A file is the header's length in 8 bytes, the header as JSON, and then the tensors' bytes.
 */
#ifndef LS_MODEL_SAFETENSORS_H
#define LS_MODEL_SAFETENSORS_H

#include <jansson.h>

#include "base/pool.h"
#include "base/text.h"

#define LS_LARGEST_HEADER (16 * LS_MIB)
enum { LS_MOST_AXES = 8 };

typedef struct ls_tensor_file ls_tensor_file;

typedef struct {
    const char *name, *dtype;
    int axes;
    int64_t shape[LS_MOST_AXES], count;
    ls_span bytes;               /* in the file; with none, it is zeros */
    const ls_tensor_file *shard; /* that holds it, if the file is an index */

    /* Adapting starting weights to a network sets these. */
    const int32_t *rows; /* for each of the network's, the stored one or -1; NULL if they agree */
    bool other_channels, left_out;
} ls_stored_tensor;

/* A zeroed one is closed. */
struct ls_tensor_file {
    const char *path;
    int fd;
    int64_t size;
    json_t *header;
    ls_stored_tensor *tensors;
    int tensor_count;
    ls_tensor_file *shards;
    int shard_count;
    bool adapted; /* so that what it has no match for starts fresh */
    ls_pool pool;
};

/* Checks the whole header. A path that ends in .json is an index of shards. Close the file even if
 * this fails. */
int ls_tensor_file_open(ls_tensor_file *file, const char *path, ls_error *err);
/* Opens a file of another format, whose tensors are for the caller to list. `example` is a name
 * to suggest in the place of a folder. */
int ls_tensor_file_open_bytes(ls_tensor_file *file, const char *path, const char *example,
                              ls_error *err);
void ls_tensor_file_close(ls_tensor_file *file);

/* Each gives NULL for what is not there. */
const char *ls_tensor_file_metadata(const ls_tensor_file *file, const char *key);
ls_stored_tensor *ls_tensor_file_find(const ls_tensor_file *file, const char *name);

int ls_tensor_file_read(void *bytes, const ls_tensor_file *file, ls_span span, ls_error *err);
/* The elements in `span`, of any type that has a size. */
int ls_tensor_file_read_floats(float *values, const ls_tensor_file *file,
                               const ls_stored_tensor *tensor, ls_span span, ls_error *err);
int ls_tensor_file_read_doubles(double *values, const ls_tensor_file *file,
                                const ls_stored_tensor *tensor, ls_span span, ls_error *err);

/* Of its name and first values. A file's is the sum of its tensors'. */
uint64_t ls_tensor_fingerprint(const ls_tensor_file *file, const ls_stored_tensor *tensor);

int64_t ls_element_bytes(const char *dtype);             /* 0 for a type that is not known here */
ls_phrase ls_shape_text(const int64_t *shape, int axes); /* "[64, 3, 7, 7]" */

/* A header being made. Tensors lie in the file in the order that they are added. */
typedef struct {
    json_t *metadata;
    char *entries; /* as text, which takes a tenth of the memory of a tree */
    int64_t entry_bytes, capacity;
    int64_t data_bytes;
    bool failed;
} ls_header;

/* Takes over `metadata`. */
ls_header ls_header_begin(json_t *metadata);
void ls_header_add(ls_header *header, const char *name, const char *dtype, const int64_t *shape,
                   int axes);
/* Gives all that precedes the tensors' bytes, and frees the header. */
int ls_header_finish(char **bytes, int64_t *size, ls_header *header, ls_pool *pool, ls_error *err);

#endif
