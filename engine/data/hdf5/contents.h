/* contents.h: which datasets of an HDF5 file are the inputs and the labels. */
#ifndef LS_DATA_HDF5_CONTENTS_H
#define LS_DATA_HDF5_CONTENTS_H

#include "comm/comm.h"
#include "data/guide.h"
#include "data/hdf5/axes.h"
#include "data/stamps.h"

/* An attribute of the files that pack writes, and its value. */
#define LS_FORMAT_ATTRIBUTE "lockstep_format"
enum { LS_PACKED_FORMAT = 1 };
/* Another, for inputs from named columns: a digest of the set of names, over one of their order. */
#define LS_COLUMNS_ATTRIBUTE "lockstep_columns"
/* Another, for photos: as text, numbers that say what decoding any of them takes at most. */
#define LS_PHOTOS_ATTRIBUTE "lockstep_photos"
enum { LS_PHOTO_EXTREMES = 6 };

/* FILE:GROUP, taken apart. `inside` may also name one dataset, or be empty. */
typedef struct {
    const char *path, *inside;
} ls_location;

typedef enum { LS_LABELS_IGNORED, LS_LABELS_OPTIONAL, LS_LABELS_REQUIRED } ls_label_need;

typedef struct {
    const ls_data_settings *settings;
    ls_label_need labels;
    ls_guide guide;    /* where it has a name, the setting is passed over */
    ls_stamps *stamps; /* gets the files that are read from; may be NULL */
    ls_comm *comm;     /* is told of progress; may be NULL */
} ls_search;

/* It holds no pointers. All zeros is a file with no samples. */
typedef struct {
    ls_array_facts inputs, labels;
    ls_axis_names axes;                        /* of the inputs */
    int64_t columns;                           /* that attribute, or 0 */
    int64_t photo_extremes[LS_PHOTO_EXTREMES]; /* likewise */
    bool has_vocabulary;
    bool packed;     /* by Lockstep */
    uint64_t digest; /* of sizes and a few values */
} ls_contents;

/* `labels` is where they are if not beside the inputs, or NULL. */
int ls_find_contents(ls_contents *contents, const ls_location *inputs, const ls_location *labels,
                     const ls_search *search, ls_error *err);
/* The labels in a file of their own, for this many samples. */
int ls_find_labels(ls_array_facts *labels, const ls_location *where,
                   const ls_data_settings *settings, int64_t samples, ls_error *err);
/* The dataset of this name. `facts` is zeroed if there is none. */
int ls_find_array(ls_array_facts *facts, const char *path, const char *name, ls_error *err);

#endif
