/* survey.c: one pass over every mask, shared among the ranks. It checks the labels, finds the
 * classes, and notes where some labelled pixels lie. */
#include <math.h>
#include <stdlib.h>

#include "data/digest.h"
#include "data/internals.h"
#include "data/volume/blank_end.h"
#include "data/volume/bricks.h"
#include "data/volume/window.h"

enum { FULL = 255 }; /* a yes, as an image has it */
enum { PIXEL_BITS = 42 };

/* Ranks add these up. */
typedef struct {
    int64_t digest, counted, counted_in_held_out;
    int64_t fulls, others;          /* yeses that are FULL, and that are 1 or a fraction */
    int64_t counts[LS_MASK_VALUES]; /* of each value, or of each channel's yeses */
} totals;

typedef struct {
    ls_dataset *dataset;
    ls_volumes *volumes;
    bool adopts; /* the classes are known, and `class_of` is set */
    int64_t sample;
    totals *sums;
    int64_t *places; /* NULL unless the foreground is wanted */
    ls_pool pool;
} survey;

static int refuse_value(const survey *self, ls_box piece, int64_t pixel, float value,
                        const char *remedy, ls_error *err) {
    return LS_REFUSE(err, "%s: the label is %g, %s",
                     ls_pixel_place(self->volumes, true, self->sample, piece, pixel).text, value,
                     remedy);
}

static int count_classes(survey *self, const float *values, ls_box piece, ls_error *err) {
    int64_t count = ls_volume_of(piece.size);
    for (int64_t i = 0, end; i < count; i = end) {
        float value = values[i];
        for (end = i + 1; end < count && values[end] == value;)
            end++;
        if (isnan(value)) continue;
        bool whole = value >= 0 && value < LS_MASK_VALUES && value == (float)(int)value;
        if (!whole || (self->adopts && self->volumes->class_of[(int)value] < 0))
            return refuse_value(
                self, piece, i, value,
                value != floorf(value)
                    ? "and a class is a whole number; for shares set loss=bce, and for values mse"
                : whole ? "which is none of the model's classes; mend it, or make it ignore_label"
                        : "and a class is from 0 to 65535; mend it, or make it ignore_label",
                err);
        self->sums->counts[(int)value] += end - i;
        self->sums->counted += end - i;
    }
    return 0;
}

static int count_yeses(survey *self, const float *values, ls_box piece, ls_error *err) {
    int64_t channels = self->volumes->mask_channels;
    for (int64_t pixel = 0; pixel < ls_volume_of(piece.size); pixel++)
        for (int64_t c = 0; c < channels; c++) {
            float value = *values++;
            self->sums->counted += !isnan(value);
            if (isnan(value) || value == 0 || self->volumes->answer == LS_REAL_VALUES) continue;
            if (value < 0 || (value > 1 && value != FULL))
                return refuse_value(self, piece, pixel, value,
                                    "and a yes or no is from 0 to 1, or 255; threshold a blurred "
                                    "mask, and for one of classes set loss=cross_entropy",
                                    err);
            self->sums->counts[c] += value > 0.5F;
            *(value == FULL ? &self->sums->fulls : &self->sums->others) += 1;
        }
    return 0;
}

/* Each labelled pixel draws a place and a lot, and the lowest lot keeps the place. So what is kept
 * is a fair sample, in whatever order they come. */
static void note_foreground(survey *self, const float *values, ls_box piece) {
    const ls_stack *stack = ls_stack_with_sample(self->volumes, self->sample);
    int64_t each = self->volumes->answer == LS_ONE_CLASS ? 1 : self->volumes->mask_channels;
    int64_t start = stack->first_pixel + (self->sample - stack->first) * ls_volume_of(stack->size);
    LS_EACH_ROW(z, y, piece) {
        int64_t first =
            start + ls_pixel_in((ls_box){.size = stack->size}, z, y, piece.start.at[LS_WIDTH]);
        for (int64_t pixel = first; pixel < first + piece.size.at[LS_WIDTH]; pixel++) {
            bool labelled = false;
            for (int64_t c = 0; c < each; c++)
                labelled |= fabsf(*values++) > 0;
            if (!labelled) continue;
            uint64_t draw = ls_random(LS_FOR_PATCHES, pixel);
            int64_t *place = &self->places[draw % LS_FOREGROUND_PLACES];
            *place = ls_min(*place, (int64_t)(draw >> (PIXEL_BITS + 1) << PIXEL_BITS) | pixel);
        }
    }
}

static int survey_piece(void *context, const float *values, ls_box piece, ls_error *err) {
    survey *self = context;
    bool classes = self->volumes->answer == LS_ONE_CLASS;
    int64_t count = ls_volume_of(piece.size) * (classes ? 1 : self->volumes->mask_channels);
    uint64_t where = ls_digest((uint64_t)self->sample, &piece, sizeof piece);
    self->sums->digest += (int64_t)(ls_digest(where, values, 4 * count) >> 32);
    ls_comm_pulse(self->dataset->job->comm);
    int64_t before = self->sums->counted;
    LS_TRY((classes ? count_classes : count_yeses)(self, values, piece, err));
    if (self->dataset->trains && self->volumes->answer == LS_REAL_VALUES)
        ls_add_targets(&self->dataset->facts.target_sums, values, ls_volume_of(piece.size),
                       self->volumes->mask_channels);
    if (ls_volumes_hold_out(self->dataset, self->sample))
        self->sums->counted_in_held_out += self->sums->counted - before;
    else if (self->places)
        note_foreground(self, values, piece);
    return 0;
}

/* Brick by brick, so that only one rank decompresses each. */
static int survey_stack(survey *self, const ls_stack *stack, int64_t *turn, ls_error *err) {
    const ls_comm *comm = self->dataset->job->comm;
    int64_t together;
    ls_size brick = ls_brick_size(&together, stack, &stack->masks, self->volumes->axes);
    for (int64_t first = 0; first < stack->count; first += together)
        for (ls_box box = {0}; ls_next_piece(&box, (ls_box){.size = stack->size}, brick);) {
            if ((*turn)++ % ls_comm_ranks(comm) != ls_comm_rank(comm)) continue;
            for (int64_t row = first; row < ls_min(first + together, stack->count); row++) {
                self->sample = stack->first + row;
                LS_TRY(ls_visit_mask(survey_piece, self, self->dataset, self->sample, box, err));
            }
        }
    return 0;
}

static int survey_own_share(survey *self, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    LS_TRY(LS_NEW(self->sums, 1, &self->pool, err));
    if (dataset->trains && dataset->settings->foreground > 0)
        LS_TRY(LS_NEW(self->places, LS_FOREGROUND_PLACES, &dataset->own_pool, err));
    for (int64_t i = 0; self->places && i < LS_FOREGROUND_PLACES; i++)
        self->places[i] = INT64_MAX;
    int64_t turn = 0;
    for (int64_t i = 0; self->volumes->reader && i < self->volumes->count; i++) {
        ls_spill_jump();
        LS_TRY(survey_stack(self, &self->volumes->stacks[i], &turn, err));
        if (i % ls_comm_ranks(dataset->job->comm) == ls_comm_rank(dataset->job->comm))
            LS_TRY(ls_check_for_blank_end(dataset, &self->volumes->stacks[i], err));
    }
    return 0;
}

static int sum_up(survey *self, ls_error *err) {
    ls_volumes *volumes = self->volumes;
    const totals *sums = self->sums;
    const char *name = ls_dataset_name(self->dataset);
    self->dataset->facts.label_digest = (uint64_t)sums->digest | 1;
    volumes->counted_targets = sums->counted;
    volumes->foreground = self->places;
    for (int64_t i = 0; self->places && i < LS_FOREGROUND_PLACES; i++)
        if (self->places[i] < INT64_MAX)
            self->places[volumes->foreground_count++] =
                self->places[i] % (INT64_C(1) << PIXEL_BITS);
    if (volumes->answer == LS_YES_OR_NO) volumes->masks.yes = sums->fulls ? FULL : 1;
    if (!volumes->reader) return 0;
    if (!sums->counted)
        return LS_REFUSE(err, "%s: every pixel of its masks is ignored; check ignore_label", name);
    if (self->dataset->split.share > 0 && sums->counted_in_held_out % sums->counted == 0)
        return LS_REFUSE(err,
                         "%s: every pixel that validation_split %s is ignored; name labelled data "
                         "with validation= instead",
                         name, sums->counted_in_held_out ? "leaves for training" : "holds out");
    if (volumes->stacks->masks.thresholded && !sums->fulls && !sums->counts[FULL])
        return LS_REFUSE(
            err,
            "%s: its masks have no white, and JPEG does not keep class numbers; save them as PNG",
            name);
    if (sums->fulls && sums->others)
        return LS_REFUSE(err,
                         "%s: its masks hold both 255 and numbers up to 1; save every yes as one "
                         "of the two, or if 255 is unlabelled, set ignore_label=255",
                         name);
    if (!self->places || volumes->foreground_count) return 0;
    return LS_REFUSE(
        err,
        "%s: foreground is set, but no mask for training has a label other than 0; check the masks",
        name);
}

static int run_survey(survey *self, ls_error *err) {
    ls_comm *comm = self->dataset->job->comm;
    if (self->volumes->answer != LS_REAL_VALUES &&
        self->volumes->mask_channels > LS_MOST_MASK_CLASSES)
        return ls_comm_agree(
            comm,
            LS_REFUSE(err,
                      "%s: its masks have %" PRId64
                      " channels, and there may be %d classes; check patch and layout",
                      ls_dataset_name(self->dataset), self->volumes->mask_channels,
                      LS_MOST_MASK_CLASSES),
            err);
    LS_TRY(ls_comm_agree(comm, survey_own_share(self, err), err));
    LS_TRY(ls_comm_combine(comm, (int64_t *)self->sums, sizeof *self->sums / 8, LS_SUM, err));
    LS_TRY(ls_total_target_sums(self->dataset, err));
    if (self->places)
        LS_TRY(ls_comm_combine(comm, self->places, LS_FOREGROUND_PLACES, LS_LEAST, err));
    return ls_comm_agree(comm, sum_up(self, err), err);
}

/* ---- Classes ---- */

typedef struct {
    int64_t count, values[LS_MOST_MASK_CLASSES]; /* the first so many, rising */
    int64_t greatest;
    ls_phrase text;
} found_values;

static found_values list_values(const int64_t *counts) {
    found_values found = {0};
    for (int64_t value = 0; value < LS_MASK_VALUES; value++) {
        if (!counts[value]) continue;
        if (found.count < 8)
            ls_append(found.text.text, sizeof found.text, "%s%" PRId64, found.count ? ", " : "",
                      value);
        if (found.count < LS_MOST_MASK_CLASSES) found.values[found.count] = value;
        found.count++;
        found.greatest = value;
    }
    if (found.count > 8)
        ls_append(found.text.text, sizeof found.text, " ... %" PRId64, found.greatest);
    return found;
}

/* What is wrong with taking these for the classes, or NULL. */
static const char *doubt_about(const found_values *found, const survey *self, int64_t declared) {
    const totals *sums = self->sums;
    bool asks = self->dataset->needs_classes && found->greatest == FULL && found->count > 2;
    bool mostly_extremes = sums->counts[0] + sums->counts[FULL] > sums->counted / 10 * 8;
    if (found->count < 2)
        return "so there is nothing to tell apart; check the masks and ignore_label";
    if (found->count > LS_MOST_MASK_CLASSES)
        return "and there may be 256 classes; if they number objects, give all of a kind one "
               "class, "
               "and if they are amounts, set loss=mse";
    if (found->greatest == FULL && found->count > (mostly_extremes ? 8 : 16) &&
        found->values[found->count - 2] >= FULL - 32 && (asks || found->count != declared))
        return "as if masks of 0 and 255 had been blurred by JPEG or by resizing; threshold them, "
               "or if all are classes, say how many there are with classes=N";
    if (asks && found->values[found->count - 2] < 64)
        return "of which 255 often marks what is unlabelled; set ignore_label=255, or if it is a "
               "class, say how many there are with classes=N";
    if (declared && found->greatest >= declared && found->count != declared)
        return "which the model's outputs do not match; check classes and ignore_label";
    return NULL;
}

static int index_classes(survey *self, const ls_classes *classes, ls_error *err) {
    int16_t *class_of;
    LS_TRY(LS_NEW(class_of, LS_MASK_VALUES, &self->dataset->own_pool, err));
    self->volumes->class_of = memset(class_of, 0xff, LS_MASK_VALUES * sizeof *class_of);
    for (int64_t c = 0; c < classes->count; c++)
        class_of[ls_value_of_class(classes, c)] = (int16_t)c;
    return 0;
}

static int name_classes(ls_classes *classes, survey *self, int64_t declared, ls_error *err) {
    ls_pool *pool = &self->dataset->own_pool;
    found_values found = list_values(self->sums->counts);
    if (self->volumes->mask_channels > 1) declared = self->volumes->mask_channels;
    *classes = (ls_classes){declared ? declared : ls_max(found.count, 2), .numeric = true};
    const char *doubt = self->volumes->reader ? doubt_about(&found, self, declared) : NULL;
    if (doubt)
        return LS_REFUSE(err, "%s: its masks hold %s (%s), %s", ls_dataset_name(self->dataset),
                         ls_counted(found.count, "value").text, found.text.text, doubt);
    if (classes->count > LS_MOST_MASK_CLASSES)
        return LS_REFUSE(err, "a mask may have %d classes; lower classes", LS_MOST_MASK_CLASSES);
    if (found.greatest < classes->count) return 0;
    const char **names;
    LS_TRY(LS_NEW(names, classes->count, pool, err));
    for (int64_t c = 0; c < classes->count; c++)
        LS_TRY(LS_PRINT(names[c], pool, err, "%" PRId64, found.values[c]));
    classes->names = names;
    return 0;
}

static int check_channels(const survey *self, int64_t outputs, ls_error *err) {
    int64_t channels = self->volumes->mask_channels;
    bool numbers = self->volumes->answer == LS_ONE_CLASS && channels == 1;
    if (!outputs || outputs == channels || numbers) return 0;
    return LS_REFUSE(err, "%s has %s, but the model gives %s for each pixel; %s",
                     ls_name_of_raster(&self->volumes->stacks->masks).text,
                     ls_counted(channels, "channel").text, ls_counted(outputs, "score").text,
                     channels == 1 && self->volumes->answer == LS_YES_OR_NO
                         ? "for a mask of classes, set loss=cross_entropy"
                         : "check classes, and that this is the right file");
}

static int settle_classes(ls_classes *classes, survey *self, int64_t declared, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    ls_volumes *volumes = self->volumes;
    int64_t count = volumes->mask_channels;
    LS_TRY(check_channels(self, declared, err));
    if (volumes->answer == LS_ONE_CLASS) {
        LS_TRY(name_classes(classes, self, declared, err));
        LS_TRY(index_classes(self, classes, err));
        if (count > 1) volumes->masks.channels = LS_NO_CHANNELS;
        count = classes->count;
    } else {
        dataset->facts.form.values = count;
    }
    LS_TRY(LS_NEW(dataset->class_counts, count, &dataset->own_pool, err));
    for (int64_t c = 0; volumes->answer != LS_REAL_VALUES && c < count; c++)
        dataset->class_counts[c] = self->sums->counts[ls_value_of_class(classes, c)];
    return 0;
}

int ls_volumes_find_classes(ls_classes *classes, ls_dataset *dataset, ls_answer_kind answer,
                            int64_t declared, ls_error *err) {
    survey self = {dataset, dataset->volumes, .adopts = false};
    *classes = (ls_classes){0};
    self.volumes->answer = answer;
    int status = run_survey(&self, err);
    if (!status)
        status =
            ls_comm_agree(dataset->job->comm, settle_classes(classes, &self, declared, err), err);
    ls_pool_free(&self.pool);
    return status;
}

int ls_volumes_adopt_classes(ls_dataset *dataset, ls_answer_kind answer, const ls_classes *classes,
                             int64_t outputs, ls_error *err) {
    survey self = {dataset, dataset->volumes, .adopts = true};
    self.volumes->answer = answer;
    int status = check_channels(&self, outputs, err);
    if (!status && answer == LS_ONE_CLASS) status = index_classes(&self, classes, err);
    status = ls_comm_agree(dataset->job->comm, status, err);
    if (!status) status = run_survey(&self, err);
    ls_pool_free(&self.pool);
    return status;
}

int64_t ls_value_of_class(const ls_classes *classes, int64_t index) {
    int64_t value = classes->names ? strtoll(classes->names[index], NULL, 10) : index;
    return ls_min(ls_max(value, 0), LS_MASK_VALUES - 1);
}
