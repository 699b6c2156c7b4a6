/* tiles.h: a sample of any size as overlapping tiles, whose scores are blended as in MONAI.
 *
 * A sample is cut into *columns* along its first axis. A column's tiles come layer by layer, and
 * what no later layer reaches is handed on in *pieces*. So only one layer of one column is held. A
 * tile that two columns share is run for each. Every pixel adds its tiles in the same order,
 * however wide the columns are.
 */
#ifndef LS_DATA_VOLUME_TILES_H
#define LS_DATA_VOLUME_TILES_H

#include "data/loader/loader.h"

/* A zeroed one comes before the first. */
typedef struct {
    int64_t sample;
    ls_size whole; /* the sample's size */
    ls_box box, column;
    ls_size index, first, end; /* along each axis: its own, and those that reach into the column */
    bool starts_sample;
} ls_tile;

typedef struct {
    int64_t sample;
    ls_box box;
    float *scores; /* with the channels last. They may be overwritten */
    void *scratch; /* room for as many floats, and one more for each pixel */
    bool ends_sample;
} ls_scored_piece;

typedef int ls_piece_reader(void *context, const ls_scored_piece *piece, ls_error *err);

/* `dataset` may be NULL, as for ls_loader_bytes. */
int64_t ls_tiler_bytes(const ls_dataset *dataset, const ls_sample_form *form,
                       const ls_loader_request *request);
/* Sets `tiler` even if it fails, for closing. */
int ls_tiler_open(ls_tiler **tiler, ls_dataset *dataset, const ls_loader_request *request,
                  ls_error *err);
void ls_tiler_close(ls_tiler *tiler); /* accepts NULL */
ls_dataset *ls_tiler_dataset(const ls_tiler *tiler);

/* Pieces start at multiples of this, and have this size but at a sample's ends. */
ls_size ls_piece_size(const ls_dataset *dataset, const ls_sample_form *tile, int64_t outputs);

/* Returns false after the last. */
bool ls_next_tile(ls_tile *tile, const ls_tiler *tiler);
/* Takes all of a sample's tiles in turn, and gives `reader` each piece that is complete. */
int ls_blend_tile(ls_tiler *tiler, const ls_tile *tile, const float *scores,
                  ls_piece_reader *reader, void *context, ls_error *err);

#endif
