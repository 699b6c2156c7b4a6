/* loader.h: an epoch of batches, each rank getting the micro-batches that it runs.
 *
 * A batch is cut into micro-batches from its start, and micro-batch k goes to rank k mod ranks.
 * The order of samples depends on the dataset, seed, epoch and shuffle buffer alone.
 */
#ifndef LS_DATA_LOADER_LOADER_H
#define LS_DATA_LOADER_LOADER_H

#include "data/dataset.h"

typedef struct ls_loader ls_loader;
typedef struct ls_tiler ls_tiler;

typedef struct {
    ls_subset subset;
    bool training; /* `shuffle`, `drop_last`, `train_size` and `augment` apply; otherwise file order
                    */
    int64_t seed;
    int64_t shuffle_buffer; /* bytes over the whole job */
    int64_t batch_size, micro_batch;
    int threads; /* for decoding */
    /* For inference on images with masks, which is by tiles. The rest is then not used. */
    const ls_sample_form *tile;
    int64_t outputs, column_tiles; /* for each pixel; across a column (volume/tiles.h) */
} ls_loader_request;

/* ---- For planning: these are pure, and give every rank the same answer. ---- */

int64_t ls_subset_samples(const ls_dataset *dataset, ls_subset subset);
bool ls_dataset_includes(const ls_dataset *dataset, ls_subset subset, int64_t sample);

typedef struct {
    int64_t preferred; /* what `auto` means where it fits */
    int64_t least;     /* that `auto` may shrink to */
} ls_buffer_range;

/* With a NULL dataset, these two imagine a large contiguous file of samples of this form. */
ls_buffer_range ls_shuffle_buffer_range(const ls_dataset *dataset, const ls_sample_form *form,
                                        int64_t batch_size);
/* Host memory that the loader, its dataset and libraries on their behalf take on the fullest of
 * `ranks`. */
int64_t ls_loader_bytes(const ls_dataset *dataset, const ls_sample_form *form,
                        const ls_loader_request *request, int ranks);
/* Whether this layout will be slow, poorly mixed or large in memory. If so, `advice` says why and
 * gives the command that mends it. */
bool ls_loader_advice(char *advice, size_t size, const ls_dataset *dataset,
                      const ls_loader_request *request);

/* Of a batch of `samples`, how many go to `rank`. Rank 0 gets the most. */
static inline int64_t ls_rank_samples(int64_t samples, int64_t micro_batch, int rank, int ranks) {
    int64_t round = micro_batch * ranks, rest = samples % round - rank * micro_batch;
    return samples / round * micro_batch + ls_max(0, ls_min(rest, micro_batch));
}

/* ---- Loading ---- */

/* This rank's samples, back to back, in the caller's memory. */
typedef struct {
    void *inputs;
    void *targets;   /* left alone if the dataset has none */
    int64_t *ids;    /* each sample's number in the dataset */
    int64_t samples; /* in the whole batch, over all ranks; 0 after the epoch's last */
} ls_batch;

/* Takes and touches all the memory that it will use. Not collective. Sets `loader` even if it
 * fails, for closing. */
int ls_loader_open(ls_loader **loader, ls_dataset *dataset, const ls_loader_request *request,
                   ls_error *err);
void ls_loader_close(ls_loader *loader); /* accepts NULL */

/* NULL unless it was opened for tiles, and then it gives no batches. */
ls_tiler *ls_loader_tiler(const ls_loader *loader);

/* Goes to a batch of an epoch, both counted from 0, and starts reading ahead. All ranks call it
 * alike. It may cut an epoch short. */
void ls_loader_seek(ls_loader *loader, int64_t epoch, int64_t batch);
/* Collective. A rank that could not read a sample, or found a value that is not finite, still
 * does its part of the exchange and sets `samples`, then fails alone: the caller tells the rest. */
int ls_loader_next(ls_batch *batch, ls_loader *loader, ls_error *err);

#endif
