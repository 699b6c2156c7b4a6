/* hints.h: what the model that will read some samples says of them. */
#ifndef LS_DATA_PACK_HINTS_H
#define LS_DATA_PACK_HINTS_H

#include "data/dataset.h"

/* Zeroed if there is no model, as in pack. */
typedef struct {
    ls_targets targets;
    bool tokens;
    int64_t values;      /* in a sample, or 0 */
    bool image;          /* they are pixels */
    const char *columns; /* the record of the table that it was trained on, or NULL */
    bool resumes; /* a run, whose checkpoint will refuse any other samples than it began with */
    ls_guide guide;
} ls_model_hints;

#endif
