/* guide.h: what is known of the data that a model was trained on. It settles doubts about other
 * files. */
#ifndef LS_DATA_GUIDE_H
#define LS_DATA_GUIDE_H

#include "config/settings.h"

/* A zeroed one knows nothing. */
typedef struct {
    const char *inputs, *labels; /* names of datasets */
    const char *axes;            /* names of the inputs' axes, with the channels last */
    bool insists; /* the data must be of the same kind, as it need not to fine-tune */
    ls_layout layout;
    int64_t elements; /* in a sample */
} ls_guide;

#endif
