/* dataset.c: open a dataset, and settle the one form that all its samples are delivered in. */
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/form.h"
#include "data/image/join.h"
#include "data/internals.h"
#include "data/sides.h"
#include "data/table/record.h"
#include "data/volume/bricks.h"
#include "kernels/convert.h"
#include "kernels/random.h"

static int refuse_unlike(const ls_part *part, const char *what, ls_phrase its, const ls_part *first,
                         ls_phrase firsts, ls_error *err) {
    return LS_REFUSE(err, "%s: its %s are %s, but those of %s are %s; give files of one kind",
                     part->location.path, what, its.text, first->location.path, firsts.text);
}

static ls_phrase inputs_text(const ls_part *part) {
    if (!part->contents) return ls_phrase_of("photos");
    ls_row_form row = ls_array_row_form(&part->contents->inputs);
    return ls_row_text(&row);
}

/* Images of another size will do if they are to be resized. */
static int fit_row(ls_sample_form *form, const ls_dataset *self, const ls_row_form *row,
                   ls_layout layout, const ls_sample_form *wanted, ls_error *err) {
    int status = ls_form_of_row(form, row, layout, wanted, err);
    ls_error unused;
    if (status && wanted && self->settings->image_size &&
        !ls_form_of_row(form, row, layout, NULL, &unused) && form->axes == 2 &&
        form->shape.c == wanted->shape.c)
        return 0;
    return status;
}

static int refuse_order(const ls_row_form *row, const ls_sample_form *form, ls_error *err) {
    return LS_REFUSE(err,
                     "samples stored as %s may have the channels of the shape %s first or last; "
                     "set data.layout to %s or %s",
                     ls_sizes_text(row->dims, row->rank).text, ls_form_shape_text(form).text,
                     ls_layout_name(ls_layout_with(form->axes, true)),
                     ls_layout_name(ls_layout_with(form->axes, false)));
}

static int form_of_array(ls_sample_form *form, const ls_dataset *self, const ls_array_facts *inputs,
                         const ls_dataset_request *request, const ls_sample_form *wanted,
                         ls_error *err) {
    ls_row_form row = ls_array_row_form(inputs);
    ls_layout set = self->settings->layout, guide = request->guide.layout;
    if (request->axes == 3 && row.rank == 3 && !set && !wanted) set = LS_NDHWC;
    bool from_setting = wanted && !request->expected && !request->resumes;
    if (from_setting && !inputs->layout) LS_TRY(ls_check_shape_order(wanted, &row, set, err));
    /* What pack recorded is a fact, and a model's setting may be about other files. */
    if (inputs->layout || (set && !guide))
        return fit_row(form, self, &row, inputs->layout ? inputs->layout : set, wanted, err);
    if (guide && !fit_row(form, self, &row, guide, wanted, err)) {
        /* Flat rows have their channels first unless said otherwise, but that data's were last. */
        bool doubtful = !set && wanted && !form->planar && ls_row_is_flat(&row, form);
        return doubtful ? refuse_order(&row, form, err) : 0;
    }
    LS_TRY(fit_row(form, self, &row, LS_ANY_LAYOUT, wanted, err));
    return from_setting && ls_row_fits_both_ways(&row, form) ? refuse_order(&row, form, err) : 0;
}

static int form_of_part(ls_sample_form *form, const ls_dataset *self, const ls_part *part,
                        const ls_dataset_request *request, const ls_sample_form *wanted,
                        ls_error *err) {
    int status = form_of_array(form, self, &part->contents->inputs, request, wanted, err);
    if (status) ls_error_place(err, "%s", part->location.path);
    return status;
}

static bool same_form(const ls_sample_form *a, const ls_sample_form *b) {
    return ls_same_size(a->shape, b->shape) && a->shape.c == b->shape.c && a->axes == b->axes &&
           ls_equal_sizes(ls_size_of(a), ls_size_of(b)) && a->stored == b->stored &&
           a->planar == b->planar;
}

static int frame_arrays(ls_dataset *self, bool for_model, ls_error *err) {
    const ls_data_settings *settings = self->settings;
    ls_sample_form *form = &self->facts.form;
    self->stored_shape = form->shape;
    if (settings->image_size && form->axes == 2)
        form->shape.h = form->shape.w = settings->image_size;
    self->framing = (ls_framing){form->shape, settings->resize, .spares_fitting = true};
    bool resized = !ls_same_size(self->stored_shape, form->shape);
    self->facts.whole = form->axes == 2 && !resized && !settings->resize;
    if ((form->axes == 2 && form->stored == LS_U8) ||
        !(resized || settings->augment.resized_crop > 0))
        return 0;
    if (resized && for_model)
        return LS_REFUSE(err,
                         "%s: the model takes %s, and these are %s, but only photos and uint8 "
                         "images are resized; resize them, or store them as uint8",
                         self->catalog.parts->location.path, ls_form_shape_text(form).text,
                         inputs_text(self->catalog.parts).text);
    return LS_REFUSE(err, "%s: %s is for photos and uint8 images, and these are %s; leave it out",
                     self->catalog.parts->location.path, resized ? "image_size" : "resized_crop",
                     inputs_text(self->catalog.parts).text);
}

/* A square grid has the same shape either way round. */
static int settle_axes(ls_dataset *self, const ls_part *part, const char *trained, ls_error *err) {
    const char **first = &self->facts.guide.axes, *wanted = trained ? trained : *first;
    const ls_axis_names *stored = &part->contents->axes;
    ls_axis_names names = self->facts.form.planar ? ls_with_channels_last(stored) : *stored;
    if (wanted && ls_axes_are_swapped(names.text, wanted))
        return LS_REFUSE(err,
                         "%s: %s has the dimensions (%s), but %s read as (%s); transpose it to "
                         "that order",
                         part->location.path, part->contents->inputs.name, stored->text,
                         trained ? "the training data was" : "an earlier file is", wanted);
    return *first || !*names.text ? 0 : LS_PRINT(*first, &self->pool, err, "%s", names.text);
}

static int settle_inputs(ls_dataset *self, const ls_dataset_request *request,
                         const ls_sample_form *wanted, ls_error *err) {
    const ls_catalog *catalog = &self->catalog;
    const ls_part *first = catalog->parts;
    ls_dataset_facts *facts = &self->facts;
    facts->photos = ls_part_is_encoded(first);
    facts->named = !first->contents;
    for (const ls_part *part = first; part < first + catalog->count; part = ls_next_part(part)) {
        ls_sample_form form = {0};
        bool alike = ls_part_is_encoded(part) == facts->photos && !part->contents == facts->named;
        if (alike && !facts->photos) LS_TRY(form_of_part(&form, self, part, request, wanted, err));
        if (part == first) facts->form = form;
        if (!alike || !same_form(&form, &facts->form))
            return refuse_unlike(part, "samples", inputs_text(part), first, inputs_text(first),
                                 err);
        if (!facts->photos) LS_TRY(settle_axes(self, part, request->guide.axes, err));
    }
    return facts->photos ? 0 : frame_arrays(self, request->guide.insists, err);
}

static int settle_values(ls_dataset *self, ls_error *err) {
    const ls_part *first = self->catalog.parts;
    ls_row_form firsts = {0};
    for (const ls_part *part = first; part < first + self->catalog.count;
         part = ls_next_part(part)) {
        ls_row_form row = ls_part_label_form(&self->catalog, part);
        if (!ls_is_number(row.element))
            return LS_REFUSE(err,
                             "%s: the labels are names, and mse and bce take numbers; set loss to "
                             "cross_entropy, or name other labels",
                             part->location.path);
        if (part == first) firsts = row;
        if (ls_row_elements(&row) != ls_row_elements(&firsts))
            return refuse_unlike(part, "targets", ls_row_text(&row), first, ls_row_text(&firsts),
                                 err);
    }
    self->facts.form.values = ls_row_elements(&firsts);
    return 0;
}

static int check_resize(const ls_dataset *self, ls_error *err) {
    ls_shape shape = self->facts.form.shape;
    int64_t resize = self->settings->resize, side = ls_min(shape.h, shape.w);
    if (!resize || resize >= side) return 0;
    return LS_REFUSE(err,
                     "resize (%" PRId64 ") is less than the %" PRId64
                     " pixels that are then cropped; raise it, or lower image_size",
                     resize, side);
}

static void note_packing(ls_dataset *self) {
    ls_dataset_facts *facts = &self->facts;
    const ls_part *first = self->catalog.parts;
    facts->unpacking.scale = 1;
    for (const ls_part *part = first; part < first + self->catalog.count && part->contents;
         part = ls_next_part(part)) {
        const ls_array_facts *inputs = &part->contents->inputs;
        const ls_number_packing *packing = &inputs->packing;
        bool pixels = inputs->element.kind == LS_UNSIGNED && inputs->element.bytes <= 2;
        double divisor = pixels ? ls_full_scale(inputs->element.bytes == 1 ? LS_U8 : LS_U16) : 1;
        double scale = ls_is_rescaled(packing) ? packing->scale * divisor : 1;
        if (part == first) facts->unpacking.offset = packing->offset;
        bool same = part == first ||
                    (scale == facts->unpacking.scale && packing->offset == facts->unpacking.offset);
        facts->unpacking.scale = same ? scale : NAN;
        facts->gaps |= packing->fill_count > 0;
        facts->packing_digest = ls_random(facts->packing_digest ^ ls_packing_digest(packing), 0);
    }
}

static uint64_t digest_inputs(const ls_catalog *catalog) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < catalog->count; i++) {
        const ls_contents *contents = ls_part_at(catalog, i)->contents;
        if (!contents || !contents->inputs.rows_digest) return 0;
        sum += contents->inputs.rows_digest;
    }
    return sum;
}

/* X_train must not be taken unasked from a file that also has X_test. */
static const char *name_for_others(const char *name) {
    return name && *name != '*' && !ls_side_of(name, LS_ANY_SIDE).side ? name : NULL;
}

/* Data that was converted already has the names that it came under. */
static void note_guide(ls_dataset *self) {
    const ls_contents *contents = self->catalog.parts->contents;
    ls_guide *guide = &self->facts.guide;
    guide->layout = ls_layout_of(&self->facts.form);
    if (contents && !contents->packed) {
        guide->inputs = ls_array_base_name(&contents->inputs);
        guide->labels = *contents->labels.name ? ls_array_base_name(&contents->labels) : NULL;
    }
    guide->inputs = name_for_others(guide->inputs);
    guide->labels = name_for_others(guide->labels);
}

static int settle_rest(ls_dataset *self, const ls_dataset_request *request, ls_error *err) {
    self->framing.whole = request->whole;
    self->facts.whole |= request->whole;
    self->facts.input_digest = digest_inputs(&self->catalog);
    note_packing(self);
    note_guide(self);
    LS_TRY(check_resize(self, err));
    if (self->targets == LS_VALUE_TARGETS) LS_TRY(settle_values(self, err));
    self->facts.samples = self->catalog.rows;
    self->facts.fingerprint = self->catalog.digest;
    ls_dataset_adopt_split(self, &(ls_split){0});
    return 0;
}

static int copy_names(lockstep_strings *copy, lockstep_strings names, ls_pool *pool,
                      ls_error *err) {
    const char **items;
    LS_TRY(LS_NEW(items, names.count, pool, err));
    for (int i = 0; i < names.count; i++)
        LS_TRY(LS_PRINT(items[i], pool, err, "%s", names.items[i]));
    *copy = (lockstep_strings){items, names.count};
    return 0;
}

/* Reads the temporary file, under the names of the files that it was made from. */
static int list_staged(ls_dataset *self, ls_label_need labels, ls_error *err) {
    static const ls_data_settings as_packed;
    const char *name;
    LS_TRY(LS_PRINT(name, &self->pool, err, "%s%s", self->files.items[0],
                    self->files.count > 1 ? " ..." : ""));
    ls_catalog_request instead = {{&self->staged, 1},
                                  .settings = &as_packed,
                                  .labels = labels ? LS_LABELS_OPTIONAL : LS_LABELS_IGNORED};
    int status = ls_catalog_build(&self->catalog, self->job, &instead, &self->pool, err);
    if (status) ls_error_place(err, "%s, once converted", name);
    LS_TRY(status);
    ls_part *part = self->catalog.parts;
    part->stand_in = self->staged;
    part->location.path = name;
    part->labels = self->label_files.count ? self->label_files.items[0] : name;
    if (labels != LS_LABELS_REQUIRED || ls_part_has_labels(part)) return 0;
    return ls_comm_agree(
        self->job->comm,
        LS_REFUSE(err,
                  "%s: has no labels; name a file of them with train_labels or "
                  "validation_labels (for eval too), or a CSV's column with labels=COLUMN",
                  name),
        err);
}

int ls_dataset_begin(ls_dataset **dataset, lockstep_job *job, const ls_data_settings *settings,
                     lockstep_strings files, ls_error *err) {
    ls_dataset *self = *dataset = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to open the data");
    self->job = job;
    self->pool.spills = true;
    self->settings = settings;
    return copy_names(&self->files, files, &self->pool, err);
}

void ls_dataset_take_request(ls_dataset *dataset, const ls_dataset_request *request) {
    const char *ignored = dataset->settings->ignore_label;
    char *end = NULL;
    if (ignored) dataset->ignored_number = strtod(ignored, &end);
    dataset->ignores_number = ignored && *ignored && !*end;
    dataset->targets = request->targets;
    dataset->trains = request->trains;
    dataset->wants_colour = request->wants_colour;
    dataset->needs_classes = request->needs_classes;
    dataset->earlier_classes = request->earlier_classes;
}

int ls_dataset_list(ls_dataset **dataset, lockstep_job *job, const ls_catalog_request *request,
                    ls_error *err) {
    LS_TRY(ls_dataset_begin(dataset, job, request->settings, request->files, err));
    ls_dataset *self = *dataset;
    LS_TRY(copy_names(&self->label_files, request->label_files, &self->pool, err));
    if (!request->staged)
        return ls_catalog_with_tables(&self->catalog, job, request, &self->pool, err);
    LS_TRY(LS_PRINT(self->staged, &self->pool, err, "%s", request->staged));
    return list_staged(self, request->labels, err);
}

int ls_dataset_open(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                    ls_error *err) {
    ls_catalog_request wish = {request->files, request->label_files, request->settings,
                               .labels = request->targets ? LS_LABELS_REQUIRED : LS_LABELS_IGNORED,
                               .guide = request->guide};
    LS_TRY(ls_dataset_list(dataset, job, &wish, err));
    return ls_dataset_settle(*dataset, request, err);
}

static bool holds_tokens(const ls_dataset *self, const ls_dataset_request *request) {
    bool tokens = request->tokens || (request->expected && request->expected->stored == LS_I32);
    for (int64_t i = 0; i < self->catalog.count; i++) {
        const ls_contents *contents = ls_part_at(&self->catalog, i)->contents;
        tokens |= contents && contents->inputs.element.kind == LS_TOKENS;
    }
    return tokens;
}

int ls_dataset_settle(ls_dataset *dataset, const ls_dataset_request *request, ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    ls_sample_form set = {0};
    const ls_sample_form *wanted = request->expected;
    if (!wanted && ls_form_of_setting(&set, dataset->settings->shape)) wanted = &set;
    ls_dataset_take_request(dataset, request);
    if (holds_tokens(dataset, request))
        LS_TRY(ls_survey_tokens(dataset, wanted, request->vocabulary, err));
    else
        LS_TRY(ls_comm_agree(comm, settle_inputs(dataset, request, wanted, err), err));
    if (dataset->facts.photos) LS_TRY(ls_survey_photos(dataset, wanted, err));
    LS_TRY(ls_settle_columns(dataset, request->columns, err));
    return ls_comm_agree(comm, settle_rest(dataset, request, err), err);
}

void ls_dataset_close(ls_dataset *dataset) {
    if (!dataset) return;
    if (dataset->staged && lockstep_job_rank(dataset->job) == 0 && !unlink(dataset->staged))
        rmdir(dirname((char *)dataset->staged));
    if (dataset->volumes) ls_window_reader_close(dataset->volumes->reader);
    ls_pool_free(&dataset->own_pool);
    ls_pool_free(&dataset->pool);
    free(dataset);
}

const ls_dataset_facts *ls_dataset_describe(const ls_dataset *dataset) {
    return &dataset->facts;
}

bool ls_dataset_holds_images(const ls_dataset *dataset, bool arrays_too) {
    const ls_part *first = dataset->catalog.parts;
    if (ls_part_is_encoded(first)) return true;
    ls_row_form row = ls_array_row_form(&first->contents->inputs);
    return arrays_too && row.rank > 1 && row.element.kind == LS_UNSIGNED && row.element.bytes == 1;
}

bool ls_dataset_has_rows_for(const ls_dataset *dataset, const ls_sample_form *form,
                             ls_layout layout) {
    const ls_part *first = dataset->catalog.parts;
    if (ls_part_is_encoded(first)) return false;
    const ls_array_facts *inputs = &first->contents->inputs;
    ls_row_form row = ls_array_row_form(inputs);
    ls_sample_form found;
    ls_error unused;
    /* A layout would have had MATLAB's axes listed the other way round. */
    return ls_is_number(row.element) && !(layout && inputs->reversed) &&
           !ls_form_of_row(&found, &row, inputs->layout ? inputs->layout : layout, form, &unused);
}

void ls_dataset_fill_gaps(ls_dataset *dataset, ls_numbers fill) {
    dataset->fill = fill;
    if (dataset->facts.gaps)
        ls_say(&dataset->job->log, LOCKSTEP_NOTICE,
               "%s: inputs that its fill value marks as missing become their channel's mean",
               dataset->files.items[0]);
}

const char *ls_dataset_name(const ls_dataset *dataset) {
    return dataset->files.items[0];
}

int64_t ls_dataset_bytes_read(const ls_dataset *dataset) {
    return dataset->bytes_read;
}

void ls_dataset_name_sample(char *name, size_t size, const ls_dataset *dataset, int64_t sample) {
    *name = '\0';
    if (dataset->sample_files)
        ls_append(name, size, "%s", dataset->sample_files[sample]);
    else
        ls_sample_place(name, size, ls_part_with_row(&dataset->catalog, sample), sample);
}
