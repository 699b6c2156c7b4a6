/* tiled.h: the forward pass over samples of any size, whose tiles the ranks share. */
#ifndef LS_RUN_TILED_H
#define LS_RUN_TILED_H

#include "data/volume/tiles.h"
#include "run/runner.h"

typedef struct {
    const char *task;
    /* Is given all of a sample's pieces on one rank. It must not communicate. */
    ls_piece_reader *reader;
    void *context;
    bool on_rank_0; /* and not on the rank that runs the sample's first tile */
} ls_tiled_pass;

/* Collective. Returns LOCKSTEP_STOPPED if some rank is asked to stop. */
int ls_infer_tiles(ls_runner *runner, ls_tiler *tiler, ls_log *log, const ls_tiled_pass *pass,
                   ls_error *err);

#endif
