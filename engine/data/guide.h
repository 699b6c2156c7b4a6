/* guide.h: what is known of the data that a model was trained on. It settles doubts about other
 * files, but does not bind them. */
#ifndef LS_DATA_GUIDE_H
#define LS_DATA_GUIDE_H

#include "config/settings.h"

/* A zeroed one knows nothing. */
typedef struct {
    const char *inputs, *labels; /* names of datasets */
    ls_layout layout;
    int64_t elements; /* in a sample */
} ls_guide;

#endif
