/* record.h: how the training data became tensors, beyond what the settings say. A model carries it,
 * and later data is held to it. */
#ifndef LS_DATA_RECORD_H
#define LS_DATA_RECORD_H

#include "data/guide.h"
#include "data/split.h"
#include "data/spread.h"

typedef enum { LS_NO_CHANNELS, LS_CHANNELS_FIRST, LS_CHANNELS_AT_END } ls_channel_place;

/* How the masks were stored, which is how they are predicted. */
typedef struct {
    bool used;
    ls_channel_place channels;
    int yes; /* what stands for it, where the answers are yes or no: 1 or 255. Otherwise 0 */
} ls_mask_record;

typedef struct {
    bool known; /* false for a model of format 1, whose other fields are zero */
    ls_guide guide;
    bool whole;       /* images were shown whole, and not cropped */
    bool gaps;        /* values could be missing */
    ls_spread spread; /* measured, whatever `mean` and `std` were; empty for tokens */
    ls_split split;
    uint64_t label_digest; /* if there was a split */
    ls_mask_record masks;
} ls_data_record;

/* As JSON. */
int ls_record_write(const char **text, const ls_data_record *record, ls_pool *pool, ls_error *err);
/* `path` is the model's, for a message. */
int ls_record_read(ls_data_record *record, const char *text, const char *path, ls_pool *pool,
                   ls_error *err);

#endif
