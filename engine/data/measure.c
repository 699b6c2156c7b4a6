/* measure.c: each channel's mean and deviation, over runs of samples spread through the dataset,
 * or over windows of them.
 *
 * Neither the choice of samples nor the order of the additions depends on the ranks, or on how the
 * files store their values.
 */
#include <math.h>
#include <string.h>

#include "data/loader/reader.h"
#include "data/volume/bricks.h"
#include "kernels/convert.h"
#include "kernels/random.h"

enum { WINDOWS = 128, WINDOW_SIDE = 128, WINDOW_VALUES = 1 << 18 };

/* Of one channel. Welford's form does not lose a small spread about a large mean. */
typedef struct {
    double count, mean, squares;
    double beyond; /* values that no pixel could have */
} moments;

typedef struct {
    ls_dataset *dataset;
    ls_pool pool;
    ls_reader *reader;
    int64_t runs, run_length;
    void *input;
    moments *run, *total; /* for each channel */
} measurement;

static void merge(moments *into, moments more) {
    if (more.count == 0) return;
    double count = into->count + more.count, gap = more.mean - into->mean;
    into->squares += more.squares + gap * gap * into->count * more.count / count;
    into->mean += gap * (more.count / count);
    into->count = count;
    into->beyond += more.beyond;
}

static void add_sample(moments *channels, const void *input, const ls_sample_form *form) {
    int64_t places = form->shape.h * form->shape.w, step = form->planar ? 1 : form->shape.c;
    float scale = ls_full_scale(form->stored);
    for (int64_t c = 0; c < form->shape.c; c++) {
        int64_t first = form->planar ? c * places : c;
        double origin = ls_load(input, first, form->stored) / scale, sum = 0, squares = 0,
               beyond = 0;
        for (int64_t i = 0; i < places; i++) {
            double value = ls_load(input, first + i * step, form->stored) / scale - origin;
            beyond += ls_is_beyond_pixels(origin + value);
            sum += value;
            squares += value * value;
        }
        double mean = sum / (double)places;
        merge(&channels[c], (moments){(double)places, origin + mean, squares - sum * mean, beyond});
    }
}

static void add_sample_with_gaps(moments *channels, const float *input,
                                 const ls_sample_form *form) {
    int64_t places = form->shape.h * form->shape.w;
    for (int64_t i = 0; i < places * form->shape.c; i++)
        if (!isnan(input[i]))
            merge(&channels[form->planar ? i / places : i % form->shape.c],
                  (moments){1, input[i], 0, ls_is_beyond_pixels(input[i])});
}

static bool has_gaps(const measurement *self) {
    const ls_dataset_facts *facts = &self->dataset->facts;
    bool found = false;
    for (int64_t i = 0; facts->gaps && i < ls_sample_elements(facts->form.shape); i++)
        found |= isnan(((const float *)self->input)[i]) != 0;
    return found;
}

static int add_rows(measurement *self, int64_t first, int64_t count, ls_error *err) {
    LS_TRY(ls_fetch_inputs(self->reader, first, count, err));
    for (int64_t sample = first; sample < first + count; sample++) {
        LS_TRY(ls_take_input(self->input, self->reader, sample, 0, err));
        if (has_gaps(self))
            add_sample_with_gaps(self->run, self->input, &self->dataset->facts.form);
        else
            add_sample(self->run, self->input, &self->dataset->facts.form);
    }
    ls_comm_pulse(self->dataset->job->comm);
    return 0;
}

/* A run that crosses into another rank's file takes its moments along. */
static int measure_run(measurement *self, int64_t index, ls_error *err) {
    const ls_catalog *catalog = &self->dataset->catalog;
    ls_comm *comm = self->dataset->job->comm;
    int64_t size = self->dataset->facts.form.shape.c * LS_SIZEOF(moments);
    ls_span span = ls_share(catalog->rows, index, self->runs);
    int64_t end = ls_min(span.end, span.first + self->run_length);
    for (int64_t first = span.first; first < end;) {
        const ls_part *part = ls_part_with_row(catalog, first);
        int reader = ls_reader_of(catalog, part, index), status = 0;
        while (first < end && ls_reader_of(catalog, part, index) == reader) {
            int64_t count = ls_min(ls_min(end, part->first + part->rows) - first, part->block_rows);
            if (reader == ls_comm_rank(comm) && !status) status = add_rows(self, first, count, err);
            part = ls_part_with_row(catalog, first += count);
        }
        LS_TRY(ls_comm_agree(comm, status, err));
        LS_TRY(ls_comm_broadcast(comm, self->run, size, reader, err));
    }
    return 0;
}

/* A part of one plane, around a pixel from the `index`th share of all. */
static int add_window(measurement *self, int64_t index, ls_error *err) {
    const ls_volumes *volumes = self->dataset->volumes;
    ls_span span = ls_share(volumes->pixels, index, self->runs);
    int64_t sample, pixel = span.first + ls_below(0, index, span.end - span.first);
    ls_size at = ls_locate_pixel(&sample, volumes, pixel),
            size = ls_sample_size(self->dataset, sample);
    int64_t room =
        ls_max(ls_min(WINDOW_VALUES / volumes->channels, (int64_t)WINDOW_SIDE * WINDOW_SIDE), 1);
    ls_box box;
    for (int k = LS_WIDTH; k >= 0; room /= box.size.at[k--]) {
        int64_t side = k == LS_DEPTH ? 1 : volumes->axes == 1 ? room : WINDOW_SIDE;
        side = box.size.at[k] = ls_min(ls_min(side, room), size.at[k]);
        box.start.at[k] = ls_min(at.at[k] / side * side, size.at[k] - side);
    }
    ls_sample_form form = self->dataset->facts.form;
    ls_set_size(&form, box.size);
    LS_TRY(ls_read_inputs(self->input, self->dataset, sample, box, err));
    ls_comm_pulse(self->dataset->job->comm);
    if (self->dataset->facts.gaps)
        add_sample_with_gaps(self->run, self->input, &form);
    else
        add_sample(self->run, self->input, &form);
    return 0;
}

static int measure_window(measurement *self, int64_t index, ls_error *err) {
    ls_comm *comm = self->dataset->job->comm;
    int64_t size = self->dataset->facts.form.shape.c * LS_SIZEOF(moments);
    int reader = (int)(index % ls_comm_ranks(comm));
    LS_TRY(
        ls_comm_agree(comm, reader == ls_comm_rank(comm) ? add_window(self, index, err) : 0, err));
    return ls_comm_broadcast(comm, self->run, size, reader, err);
}

static int add_run(measurement *self, int64_t index, ls_error *err) {
    int64_t channels = self->dataset->facts.form.shape.c;
    memset(self->run, 0, (size_t)channels * sizeof *self->run);
    LS_TRY((self->dataset->volumes ? measure_window : measure_run)(self, index, err));
    for (int64_t c = 0; c < channels; c++)
        merge(&self->total[c], self->run[c]);
    return 0;
}

static int prepare(measurement *self, ls_error *err) {
    const ls_sample_form *form = &self->dataset->facts.form;
    LS_TRY(LS_NEW(self->run, form->shape.c, &self->pool, err));
    LS_TRY(LS_NEW(self->total, form->shape.c, &self->pool, err));
    if (self->dataset->volumes) {
        self->runs = ls_min(WINDOWS, self->dataset->volumes->pixels);
        self->input = ls_pool_take(&self->pool, ls_max(WINDOW_VALUES, form->shape.c), 4, err);
        return self->input ? 0 : LOCKSTEP_NO_FIT;
    }
    int64_t elements = ls_sample_elements(form->shape);
    /* Each run may cost a compressed block, so there are few unless samples are blocks anyway. */
    self->runs = elements < 64 * LS_KIB ? 16 : 64;
    self->run_length = ls_min(256, ls_ceil_div(2 * LS_MIB / self->runs, elements));
    if (!(self->input = ls_pool_take(&self->pool, 1, ls_sample_bytes(form), err)))
        return LOCKSTEP_NO_FIT;
    return ls_reader_open(&self->reader, self->dataset, (ls_run_limits){.inputs = self->run_length},
                          err);
}

static double divisor_of(const ls_dataset *dataset) {
    const ls_raster *raster = dataset->volumes ? &dataset->volumes->stacks->inputs : NULL;
    const ls_contents *contents = raster ? NULL : dataset->catalog.parts->contents;
    const ls_array_facts *array = raster ? raster->array : contents ? &contents->inputs : NULL;
    if (array && array->packing.bytes) return array->packing.divisor;
    return raster ? ls_raster_divisor(raster) : ls_full_scale(dataset->facts.form.stored);
}

static int sum_up(ls_spread *spread, const measurement *self, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    const ls_dataset_facts *facts = &dataset->facts;
    int channels = (int)facts->form.shape.c;
    double *mean, counted = 0, beyond = 0;
    LS_TRY(LS_NEW(mean, 2 * (int64_t)channels, &dataset->pool, err));
    double *std = mean + channels;
    for (int c = 0; c < channels; c++) {
        mean[c] = self->total[c].mean;
        std[c] = sqrt(fmax(self->total[c].squares, 0) / fmax(self->total[c].count, 1));
        if (std[c] <= 1e-7 * fabs(mean[c])) std[c] = 0;
        counted += self->total[c].count;
        beyond += self->total[c].beyond;
    }
    *spread = (ls_spread){{mean, channels},
                          {std, channels},
                          divisor_of(dataset),
                          facts->samples,
                          ls_times(facts->samples, ls_sample_elements(facts->form.shape)),
                          .beyond = beyond / fmax(counted, 1)};
    if (dataset->volumes) { /* one large volume tells as much as many samples */
        spread->values = ls_times(dataset->volumes->pixels, channels);
        spread->samples =
            ls_max(facts->samples, dataset->volumes->pixels / WINDOW_SIDE / WINDOW_SIDE);
    }
    if (counted > 0) return 0;
    return LS_REFUSE(
        err, "%s: all its inputs seem to be missing; check their fill value and valid range",
        dataset->files.items[0]);
}

int ls_dataset_measure(ls_spread *spread, ls_dataset *dataset, ls_error *err) {
    measurement self = {.dataset = dataset};
    int status = ls_comm_agree(dataset->job->comm, prepare(&self, err), err);
    for (int64_t run = 0; run < self.runs && !status; run++)
        status = add_run(&self, run, err);
    if (!status) status = ls_comm_agree(dataset->job->comm, sum_up(spread, &self, err), err);
    ls_reader_close(self.reader);
    ls_pool_free(&self.pool);
    return status;
}
