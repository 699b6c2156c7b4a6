/* pack.h: packing, for the command and for those that read a source through a file of their own. */
#ifndef LS_DATA_PACK_PACK_H
#define LS_DATA_PACK_PACK_H

#include "data/pack/source.h"

typedef struct {
    const ls_data_settings *settings;
    lockstep_strings sources, labels;
    const char *out; /* with an ending */
    int shards;
    bool shuffle;
    int64_t seed;
    bool unlabelled;             /* no column is the label */
    bool keeps_shape;            /* the setting `shape` is left to the reader */
    bool quiet;                  /* about progress and the result */
    lockstep_strings vocabulary; /* for text, or none */
    ls_model_hints model;
} ls_pack_order;

int ls_pack(lockstep_job *job, const ls_pack_order *order, ls_error *err);

#endif
