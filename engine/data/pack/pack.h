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

/* What the packed file does not say of its sources. Any may be NULL. */
typedef struct {
    const char **files;          /* if each sample was one */
    const char *inputs, *labels; /* their names in a container */
} ls_pack_origins;

/* Unless it is NULL, `origins` is filled from `pool`. */
int ls_pack(ls_pack_origins *origins, lockstep_job *job, const ls_pack_order *order, ls_pool *pool,
            ls_error *err);

#endif
