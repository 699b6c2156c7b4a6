/* metadata.h: what a model's metadata says, which is all that using it needs besides its tensors.
 */
#ifndef LS_MODEL_METADATA_H
#define LS_MODEL_METADATA_H

#include "model/network.h"
#include "model/safetensors.h"

enum { LS_MODEL_FORMAT = 2 };

typedef struct {
    ls_settings settings;   /* the graph, outputs, input shape, preprocessing and loss */
    ls_classes classes;     /* empty where the targets are values */
    lockstep_strings words; /* that tokens stand for, in a model that was trained on text */
    const char *columns;    /* from the facts of the training data */
    ls_data_record record;
} ls_metadata;

/* It leaves out how the model was trained, so that equal weights make equal files. */
int ls_metadata_write(json_t **metadata, const ls_settings *settings, const ls_network *network,
                      const ls_classes *classes, const char *columns, const ls_data_record *record,
                      ls_pool *pool, ls_error *err);
/* The memory that it takes to write the headers of a model and a checkpoint, or to read one. */
int64_t ls_metadata_bytes(const ls_network *network, const ls_classes *classes,
                          const char *columns);

bool ls_has_metadata(const ls_tensor_file *file);
/* False for a file that cannot be read, too. */
bool ls_is_model_for_masks(const char *path);
/* With a `comm` it is collective, and only rank 0 needs the file open. */
int ls_metadata_read(ls_metadata *metadata, const ls_tensor_file *file, const char *path,
                     ls_comm *comm, ls_pool *pool, ls_error *err);

/* A list of strings, in which a class with no name has its number. */
json_t *ls_class_names_json(const ls_classes *classes);

/* The form that `shape` describes, as bytes in NHWC, or as tokens if the layers take those. */
ls_sample_form ls_form_of(const ls_settings *settings);

#endif
