#include "data/volume/window.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "data/internals.h"
#include "data/room.h"
#include "data/volume/store.h"

/* A plain brick is read only in part, so it can be larger. */
#define COMPRESSED_BRICK (64 * LS_KIB)
#define PLAIN_BRICK LS_MIB
#define HDF5_BYTES (2 * LS_MIB) /* open files, free lists and the conversion buffer */
enum { STAGED_VALUES = 1 << 17 };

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
        int64_t bytes = raster->element.bytes;
        for (int axis = 0; axis < raster->rank; axis++)
            bytes = ls_times(bytes, raster->dims[axis]);
        raster->first_brick = all.bricks;
        all.bricks += ls_brick_count(raster);
        all.bytes += bytes;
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
    int64_t staged = dataset->targets ? ls_max(STAGED_VALUES, volumes->mask_channels) : 0;
    volumes->reader_bytes = all.brick[0] + all.brick[1] + all.library[0] + all.library[1] +
                            ls_store_bytes(all.bricks, all.bytes) + 4 * staged + HDF5_BYTES;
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
    (void)snprintf(
        advice, size,
        "%s: is %s once decompressed, and each rank has room on disk for %s of that, so "
        "the rest is decompressed again and again; set TMPDIR to a larger local disk, or "
        "store the data as HDF5 without compression",
        ls_dataset_name(dataset), ls_bytes_text(reader->compressed_bytes).text,
        ls_bytes_text(reader->store.has_file ? reader->store.capacity : 0).text);
    return true;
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

/* Reads `part`, which lies within the sample, into its place in `floats`, which are for `box`. The
 * lock is held. */
static int read_floats(float *floats, ls_dataset *dataset, bool of_mask, int64_t sample, ls_box box,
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

ls_raster_name ls_pixel_place(const ls_volumes *volumes, bool of_mask, int64_t sample, ls_box box,
                              int64_t pixel) {
    const ls_stack *stack = ls_stack_with_sample(volumes, sample);
    ls_raster_name name = ls_name_of_raster(of_mask ? &stack->masks : &stack->inputs);
    for (int k = LS_WIDTH; k >= 0; pixel /= box.size.at[k--])
        box.start.at[k] += pixel % box.size.at[k];
    if (stack->counted)
        ls_append(name.text, sizeof name.text, ", row %" PRId64, sample - stack->first);
    ls_append(name.text, sizeof name.text, ", at %s", ls_size_text(box.start, volumes->axes).text);
    return name;
}

static ls_box part_inside(const ls_volumes *volumes, int64_t sample, ls_box box) {
    return ls_common_box(box, (ls_box){.size = ls_stack_with_sample(volumes, sample)->size});
}

/* ---- Inputs ---- */

static float of_channel(ls_numbers numbers, int64_t channel) {
    return numbers.count ? (float)numbers.items[channel % numbers.count] : NAN;
}

static int mend_inputs(float *inputs, const ls_dataset *dataset, int64_t sample, ls_box box,
                       ls_error *err) {
    int64_t channels = dataset->volumes->channels, count = ls_volume_of(box.size) * channels;
    int flaws = 0;
    for (int64_t i = 0; i < count; i++)
        flaws |= inputs[i] - inputs[i] != 0;
    for (int64_t i = 0; flaws && i < count; i++) {
        if (isfinite(inputs[i])) continue;
        if (!isnan(inputs[i]) || !dataset->facts.gaps)
            return LS_REFUSE(
                err, "%s: the input is %s; replace it%s",
                ls_pixel_place(dataset->volumes, false, sample, box, i / channels).text,
                isnan(inputs[i]) ? "NaN" : "infinite",
                isnan(inputs[i]) ? ", or mark it as missing with a _FillValue" : "");
        inputs[i] = of_channel(dataset->fill, i % channels);
    }
    return 0;
}

int ls_read_inputs(float *inputs, ls_dataset *dataset, int64_t sample, ls_box box, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    ls_box part = part_inside(volumes, sample, box);
    int64_t channels = volumes->channels, count = ls_volume_of(box.size) * channels;
    for (int64_t i = 0; !ls_equal_sizes(part.size, box.size) && i < count; i++)
        inputs[i] = i < channels ? of_channel(dataset->settings->mean, i) : inputs[i - channels];
    if (!ls_volume_of(part.size)) return 0;
    pthread_mutex_lock(&volumes->reader->lock);
    int status = read_floats(inputs, dataset, false, sample, box, part, err);
    pthread_mutex_unlock(&volumes->reader->lock);
    return status ? status : mend_inputs(inputs, dataset, sample, box, err);
}

/* ---- Masks ---- */

bool ls_next_piece(ls_box *piece, ls_box whole, ls_size step) {
    int k = LS_WIDTH;
    if (!piece->size.at[LS_WIDTH]) {
        piece->start = whole.start;
    } else {
        while (k >= 0 &&
               (piece->start.at[k] += step.at[k]) >= whole.start.at[k] + whole.size.at[k]) {
            piece->start.at[k] = whole.start.at[k];
            k--;
        }
    }
    *piece = ls_common_box((ls_box){piece->start, step}, whole);
    return k >= 0 && ls_volume_of(whole.size) > 0;
}

static int mark_ignored(float *values, const ls_dataset *dataset, int64_t sample, ls_box piece,
                        ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    int64_t count = ls_volume_of(piece.size) * volumes->mask_channels;
    float ignored = dataset->ignores_number ? (float)dataset->ignored_number : NAN;
    bool takes_nan = dataset->settings->ignore_label;
    int flaws = 0;
    for (int64_t i = 0; i < count; i++) {
        flaws |= values[i] - values[i] != 0;
        values[i] = values[i] == ignored ? NAN : values[i];
    }
    for (int64_t i = 0; flaws && i < count; i++)
        if (isinf(values[i]) || (isnan(values[i]) && !takes_nan))
            return LS_REFUSE(
                err, "%s: the label is %s; replace it%s",
                ls_pixel_place(volumes, true, sample, piece, i / volumes->mask_channels).text,
                isnan(values[i]) ? "NaN or missing" : "infinite",
                isnan(values[i]) ? ", or set ignore_label=nan" : "");
    return 0;
}

static int undo_one_hot(float *values, const ls_volumes *volumes, int64_t sample, ls_box piece,
                        ls_error *err) {
    int64_t channels = volumes->mask_channels;
    for (int64_t pixel = 0; pixel < ls_volume_of(piece.size); pixel++) {
        float label = 0, ones = 0;
        for (int64_t c = 0; c < channels; c++) {
            float value = values[pixel * channels + c];
            ones += value == 0 || value == 1 || isnan(value) ? value : 2;
            label += value * (float)c;
        }
        if (!isnan(ones) && ones != 1)
            return LS_REFUSE(
                err,
                "%s: the mask has %" PRId64 " channels, and here not just one of them "
                "is 1; if each is a yes or no, set loss=bce, and if they are planes of "
                "a volume, patch=[D,H,W]",
                ls_pixel_place(volumes, true, sample, piece, pixel).text, channels);
        values[pixel] = label;
    }
    return 0;
}

static int visit_pieces(ls_mask_visitor *visit, void *context, ls_dataset *dataset, int64_t sample,
                        ls_box box, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    float *values = volumes->reader->staged;
    ls_size step;
    for (int64_t k = LS_WIDTH, room = ls_max(STAGED_VALUES / volumes->mask_channels, 1); k >= 0;
         room /= step.at[k--])
        step.at[k] = ls_max(ls_min(box.size.at[k], room), 1);
    for (ls_box piece = {0}; ls_next_piece(&piece, box, step);) {
        LS_TRY(read_floats(values, dataset, true, sample, piece, piece, err));
        LS_TRY(mark_ignored(values, dataset, sample, piece, err));
        if (volumes->answer == LS_ONE_CLASS && volumes->mask_channels > 1)
            LS_TRY(undo_one_hot(values, volumes, sample, piece, err));
        LS_TRY(visit(context, values, piece, err));
    }
    return 0;
}

int ls_visit_mask(ls_mask_visitor *visit, void *context, ls_dataset *dataset, int64_t sample,
                  ls_box box, ls_error *err) {
    pthread_mutex_t *lock = &dataset->volumes->reader->lock;
    pthread_mutex_lock(lock);
    int status = visit_pieces(visit, context, dataset, sample, box, err);
    pthread_mutex_unlock(lock);
    return status;
}

typedef struct {
    const ls_volumes *volumes;
    void *targets;
    ls_box box;
} target_box;

/* Every value has been checked, unless the file has changed since. That is reported by its stamp.
 */
static int put_targets(void *context, const float *values, ls_box piece, ls_error *err) {
    (void)err;
    const target_box *into = context;
    const ls_volumes *volumes = into->volumes;
    bool classes = volumes->answer == LS_ONE_CLASS;
    int64_t each = classes ? 1 : volumes->mask_channels, count = each * piece.size.at[LS_WIDTH];
    float yes = (float)ls_max(volumes->masks.yes, 1);
    LS_EACH_ROW(z, y, piece) {
        int64_t first = each * ls_pixel_in(into->box, z, y, piece.start.at[LS_WIDTH]);
        for (int64_t i = 0; classes && i < count; i++)
            ((int32_t *)into->targets)[first + i] = values[i] >= 0 && values[i] < LS_MASK_VALUES
                                                        ? volumes->class_of[(int)values[i]]
                                                        : -1;
        for (int64_t i = 0; !classes && i < count; i++)
            ((float *)into->targets)[first + i] = values[i] / yes;
        values += count;
    }
    return 0;
}

int ls_read_targets(void *targets, ls_dataset *dataset, int64_t sample, ls_box box, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    ls_box part = part_inside(volumes, sample, box);
    int64_t each = volumes->answer == LS_ONE_CLASS ? 1 : volumes->mask_channels;
    if (!ls_equal_sizes(part.size, box.size)) /* as a class that is -1, and as a float NaN */
        memset(targets, 0xff, (size_t)(4 * each * ls_volume_of(box.size)));
    return ls_visit_mask(put_targets, &(target_box){volumes, targets, box}, dataset, sample, part,
                         err);
}
