#include "data/volume/bricks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/spill.h"
#include "data/internals.h"
#include "data/room.h"
#include "data/volume/store.h"

/* A plain brick is read only in part, so it can be larger. */
#define COMPRESSED_BRICK (64 * LS_KIB)
#define PLAIN_BRICK LS_MIB

typedef struct {
    ls_raster_reader file;
    ls_buffer brick;
    int64_t held; /* the brick that is there whole, from 1 */
} source;

struct ls_window_reader {
    pthread_mutex_t lock;
    source inputs, masks;
    ls_store_of_bricks store;
    int64_t compressed_bytes;
    float *staged;
    ls_pool pool;
};

/* ---- Opening ---- */

typedef struct {
    int64_t bricks, bytes;        /* of all that is compressed */
    int64_t brick[2], library[2]; /* the most for any input, and for any mask */
} needs;

static needs cut_into_bricks(ls_volumes *volumes, int64_t compressed_brick) {
    needs all = {0};
    for (int64_t i = 0; i < 2 * volumes->count; i++) {
        ls_raster *raster = i % 2 ? &volumes->stacks[i / 2].masks : &volumes->stacks[i / 2].inputs;
        ls_spill_step();
        if (!raster->path) continue;
        ls_grow_bricks(raster, raster->compressed ? compressed_brick : PLAIN_BRICK);
        all.brick[i % 2] = ls_max(all.brick[i % 2], ls_brick_bytes(raster));
        all.library[i % 2] = ls_max(all.library[i % 2], raster->library_bytes);
        if (!raster->compressed) continue;
        raster->first_brick = all.bricks;
        all.bricks += ls_brick_count(raster);
        all.bytes += ls_times(raster->element.bytes, ls_times_all(raster->dims, raster->rank));
    }
    return all;
}

static int open_source(source *self, int64_t brick_bytes, ls_pool *pool, ls_error *err) {
    if (!(self->file.array = ls_array_new(pool, err))) return err->status;
    return ls_buffer_reserve(&self->brick, brick_bytes, err);
}

int ls_window_reader_open(ls_dataset *dataset, ls_error *err) {
    ls_volumes *volumes = dataset->volumes;
    needs all = cut_into_bricks(volumes, COMPRESSED_BRICK);
    if (all.bricks > LS_MOST_STORED_BRICKS)
        all = cut_into_bricks(volumes, 2 * all.bytes / LS_MOST_STORED_BRICKS);
    int64_t staged = dataset->targets ? ls_max(LS_STAGED_VALUES, volumes->mask_channels) : 0;
    volumes->reader_bytes = all.brick[0] + all.brick[1] + all.library[0] + all.library[1] +
                            ls_store_bytes(all.bricks, all.bytes) + 4 * staged +
                            LS_HDF5_READER_BYTES;
    if (!ls_room_for(volumes->reader_bytes)) return 0;
    ls_window_reader *self = volumes->reader = malloc(sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to read the data");
    *self = (ls_window_reader){.lock = PTHREAD_MUTEX_INITIALIZER, .compressed_bytes = all.bytes};
    LS_TRY(open_source(&self->inputs, all.brick[0], &self->pool, err));
    LS_TRY(open_source(&self->masks, all.brick[1], &self->pool, err));
    LS_TRY(LS_NEW(self->staged, staged, &self->pool, err));
    return ls_store_open(&self->store, all.bricks, all.bytes,
                         ls_comm_local_ranks(dataset->job->comm), &self->pool, err);
}

void ls_window_reader_close(ls_window_reader *reader) {
    if (!reader) return;
    ls_raster_reader_close(&reader->inputs.file);
    ls_raster_reader_close(&reader->masks.file);
    ls_buffer_free(&reader->inputs.brick);
    ls_buffer_free(&reader->masks.brick);
    ls_store_close(&reader->store);
    ls_pool_free(&reader->pool);
    free(reader);
}

bool ls_window_reader_advice(char *advice, size_t size, const ls_dataset *dataset) {
    const ls_window_reader *reader = dataset->volumes->reader;
    if (!reader || reader->store.capacity >= reader->compressed_bytes) return false;
    (void)snprintf(advice, size,
                   "%s: is %s once decompressed, and each rank has room in %s for %s of that, so "
                   "the rest is decompressed again and again; set TMPDIR to a folder on a larger "
                   "local disk, or "
                   "store the data as HDF5 without compression",
                   ls_dataset_name(dataset), ls_bytes_text(reader->compressed_bytes).text,
                   ls_scratch_folder(),
                   ls_bytes_text(reader->store.has_file ? reader->store.capacity : 0).text);
    return true;
}

ls_size ls_staged_size(ls_size whole, int64_t channels) {
    ls_size piece;
    for (int64_t k = LS_WIDTH, room = ls_max(LS_STAGED_VALUES / channels, 1); k >= 0;
         room /= piece.at[k--])
        piece.at[k] = ls_max(ls_min(whole.at[k], room), 1);
    return piece;
}

float *ls_take_turn(ls_window_reader *reader) {
    pthread_mutex_lock(&reader->lock);
    return reader->staged;
}

void ls_end_turn(ls_window_reader *reader) {
    pthread_mutex_unlock(&reader->lock);
}

/* ---- From bricks to floats ---- */

float ls_raster_divisor(const ls_raster *raster) {
    ls_element element = raster->element;
    if (element.kind != LS_UNSIGNED || element.bytes > 2) return 1;
    return ls_full_scale(element.bytes == 1 ? LS_U8 : LS_U16);
}

/* A slab on its way to floats. The steps are in values. */
typedef struct {
    const ls_raster *raster;
    ls_slab slab;
    float *to;
    int64_t steps[LS_RASTER_AXES];
    float divisor;
} transfer;

typedef struct {
    int64_t count, to_step, from_step;
} walk;

static void convert_run(float *to, int64_t to_step, const char *from, int64_t count,
                        const transfer *job) {
    ls_element element = job->raster->element;
    float divisor = job->divisor, floats[512];
    for (int64_t done = 0, now; done < count; done += now) {
        now = ls_min(count - done, LS_COUNT(floats));
        (void)ls_elements_to_floats(floats, element, from + done * element.bytes, now);
        for (int64_t i = 0; to_step == 1 && i < now; i++)
            to[done + i] = floats[i] / divisor;
        for (int64_t i = 0; to_step != 1 && i < now; i++)
            to[(done + i) * to_step] = floats[i] / divisor;
    }
}

static void convert(float *to, const char *from, const walk *axes, int rank, const transfer *job) {
    if (rank == 1) convert_run(to, axes->to_step, from, axes->count, job);
    for (int64_t i = 0; rank > 1 && i < axes->count; i++)
        convert(to + i * axes->to_step, from + i * axes->from_step * job->raster->element.bytes,
                axes + 1, rank - 1, job);
}

/* Gives the source's buffer at least the brick's bytes in `wanted`. */
static int fetch_brick(ls_dataset *dataset, source *from, const ls_raster *raster,
                       const ls_slab *brick, ls_span wanted, ls_error *err) {
    ls_store_of_bricks *store = &dataset->volumes->reader->store;
    int64_t number = 0, bytes = raster->element.bytes;
    for (int axis = 0; axis < raster->rank; axis++) {
        number = number * ls_ceil_div(raster->dims[axis], raster->brick[axis]) +
                 brick->start[axis] / raster->brick[axis];
        bytes *= brick->count[axis];
    }
    number += raster->first_brick;
    if (raster->compressed && from->held == number + 1) return 0;
    from->held = 0;
    if (raster->compressed && ls_store_fetch(from->brick.bytes, store, number, wanted)) return 0;
    LS_TRY(ls_read_slab(from->brick.bytes, &from->file, raster, brick, err));
    dataset->bytes_read += bytes;
    if (!raster->compressed) return 0;
    ls_store_keep(store, number, from->brick.bytes, bytes);
    from->held = number + 1;
    return 0;
}

/* Takes what the slab has of the brick that starts at `corner`. */
static int take_from_brick(ls_dataset *dataset, source *from, const transfer *job,
                           const int64_t *corner, ls_error *err) {
    const ls_raster *raster = job->raster;
    ls_slab read = {0};
    walk axes[LS_RASTER_AXES] = {0};
    int64_t first = 0, last = 0, step = 1, size = raster->element.bytes;
    float *to = job->to;
    int rank = raster->rank;
    for (int k = rank - 1; k >= 0; step *= read.count[k--]) {
        int64_t brick_end = ls_min(corner[k] + raster->brick[k], raster->dims[k]);
        int64_t start = ls_max(corner[k], job->slab.start[k]);
        int64_t count = ls_min(brick_end, job->slab.start[k] + job->slab.count[k]) - start;
        read.start[k] = raster->compressed ? corner[k] : start;
        read.count[k] = raster->compressed ? brick_end - corner[k] : count;
        axes[k] = (walk){count, job->steps[k], step};
        first += (start - read.start[k]) * step;
        last += (start - read.start[k] + count - 1) * step;
        to += (start - job->slab.start[k]) * job->steps[k];
    }
    LS_TRY(
        fetch_brick(dataset, from, raster, &read, (ls_span){first * size, (last + 1) * size}, err));
    walk *inner = &axes[rank - 1];
    if (rank > 1 && inner[-1].from_step == inner->count &&
        inner[-1].to_step == inner->count * inner->to_step) { /* as pixels of a few channels do */
        inner[-1] = (walk){inner[-1].count * inner->count, inner->to_step, 1};
        rank--;
    }
    convert(to, from->brick.bytes + first * size, axes, rank, job);
    return 0;
}

static int take_from_bricks(ls_dataset *dataset, source *from, const transfer *job, int64_t *corner,
                            int axis, ls_error *err) {
    if (axis >= ls_min(job->raster->rank, LS_RASTER_AXES))
        return take_from_brick(dataset, from, job, corner, err);
    int64_t brick = job->raster->brick[axis], start = job->slab.start[axis];
    for (corner[axis] = start / brick * brick; corner[axis] < start + job->slab.count[axis];
         corner[axis] += brick)
        LS_TRY(take_from_bricks(dataset, from, job, corner, axis + 1, err));
    return 0;
}

/* The axis of space that each of a raster's is: or -1 for its samples, or -2 for its channels. */
enum { SAMPLES = -1, CHANNELS = -2 };
static int meaning_of(const ls_raster *raster, int axis, int axes) {
    if (axis == raster->channel_axis) return CHANNELS;
    int from_end = raster->rank - 1 - axis - (raster->channel_axis > axis);
    return from_end < axes ? LS_WIDTH - from_end : SAMPLES;
}

ls_size ls_brick_size(int64_t *samples, const ls_stack *stack, const ls_raster *raster, int axes) {
    ls_size size = stack->size;
    *samples = 1;
    for (int axis = 0; axis < raster->rank; axis++) {
        int meaning = meaning_of(raster, axis, axes);
        if (meaning != CHANNELS)
            *(meaning == SAMPLES ? samples : &size.at[meaning]) = raster->brick[axis];
    }
    return size;
}

int ls_read_floats(float *floats, ls_dataset *dataset, bool of_mask, int64_t sample, ls_box box,
                   ls_box part, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    const ls_stack *stack = ls_stack_with_sample(volumes, sample);
    const ls_raster *raster = of_mask ? &stack->masks : &stack->inputs;
    int64_t channels = of_mask ? volumes->mask_channels : volumes->channels;
    int64_t row = channels * box.size.at[LS_WIDTH], corner[LS_RASTER_AXES];
    const int64_t steps[] = {row * box.size.at[LS_HEIGHT], row, channels}, *start = part.start.at;
    transfer job = {raster,
                    .to = floats + channels * ls_pixel_in(box, start[0], start[1], start[2]),
                    .divisor = of_mask ? 1 : ls_raster_divisor(raster)};
    for (int axis = 0; axis < raster->rank; axis++) {
        int k = meaning_of(raster, axis, volumes->axes);
        job.slab.start[axis] = k == CHANNELS ? 0 : k == SAMPLES ? sample - stack->first : start[k];
        job.slab.count[axis] = k == CHANNELS ? channels : k == SAMPLES ? 1 : part.size.at[k];
        job.steps[axis] = k < 0 ? 1 : steps[k];
    }
    int64_t before = dataset->bytes_read;
    source *from = of_mask ? &volumes->reader->masks : &volumes->reader->inputs;
    int status = take_from_bricks(dataset, from, &job, corner, 0, err);
    /* HDF5 reads what has been cut off a file as zeros. */
    if (status || dataset->bytes_read > before) LS_TRY(ls_stamps_check(&raster->stamps, err));
    return status;
}
