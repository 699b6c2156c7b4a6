/* volumes.c: makes stacks of images and their masks, and settles what they have in common. */
#include "data/volume/volumes.h"

#include <stdlib.h>

#include "data/digest.h"
#include "data/form.h"
#include "data/internals.h"
#include "data/room.h"
#include "data/volume/bricks.h"
#include "data/volume/finds.h"
#include "data/volume/reading.h"

static int describe(ls_raster *raster, ls_raster_use use, ls_palette *palette, ls_dataset *dataset,
                    ls_error *err) {
    if (!raster->path || raster->array) return 0;
    ls_comm_pulse(dataset->job->comm);
    LS_TRY(ls_stamps_add(&raster->stamps, raster->path, err));
    return ls_describe_image_file(raster, use, palette, &dataset->pool, err);
}

/* The start that all paths share, up to a slash; or -1 if they are all one. */
static int shared_length(const ls_find_list *images) {
    const char *first = images->items->raster.path;
    size_t length = strlen(first);
    bool all_one = true;
    for (const ls_find *find = images->items; find < images->items + images->count; find++) {
        ls_spill_jump();
        all_one &= !strcmp(find->raster.path, first);
        while (strncmp(find->raster.path, first, length) != 0)
            length--;
    }
    if (all_one) return -1;
    while (length && first[length - 1] != '/')
        length--;
    return (int)length;
}

static bool shares_file(const ls_find_list *images, int64_t i) {
    const char *path = images->items[i].raster.path;
    return (i && images->items[i - 1].raster.path == path) ||
           (i + 1 < images->count && images->items[i + 1].raster.path == path);
}

static int make_stacks(ls_dataset *dataset, const ls_finder *finder, ls_error *err) {
    ls_volumes *self = dataset->volumes;
    const ls_find_list *images = &finder->images;
    ls_raster_use use = finder->request->amounts ? LS_HOLDS_AMOUNTS : LS_HOLDS_LABELS;
    ls_palette *palette;
    LS_TRY(LS_NEW(palette, 1, &dataset->own_pool, err));
    int shared = shared_length(images);
    LS_TRY(LS_NEW(self->stacks, images->count, &dataset->pool, err));
    for (; self->count < images->count; self->count++) {
        const ls_find *image = &images->items[self->count];
        ls_stack *stack = &self->stacks[self->count];
        ls_spill_jump();
        const char *file = shared < 0 ? "" : image->raster.path + shared;
        const char *inner = shares_file(images, self->count) ? image->inner : "";
        stack->inputs = image->raster;
        if (dataset->targets) stack->masks = finder->masks.items[self->count].raster;
        LS_TRY(LS_PRINT(stack->name, &dataset->pool, err, "%.*s%s%s", (int)ls_stem_length(file),
                        file, *file && *inner ? "/" : "", inner));
        LS_TRY(describe(&stack->inputs, LS_HOLDS_INPUTS, NULL, dataset, err));
        LS_TRY(describe(&stack->masks, use, palette, dataset, err));
    }
    return 0;
}

/* A photo's decoder makes grey of colour, and colour of grey. */
static void settle_photo_channels(ls_volumes *self, const ls_dataset_request *request) {
    int64_t channels = request->expected ? request->expected->shape.c : 0;
    bool given = channels == 1 || channels == 3;
    if (!given) channels = 1;
    for (int pass = given; pass < 2; pass++)
        for (ls_stack *stack = self->stacks; stack < self->stacks + self->count; stack++) {
            ls_spill_step();
            if (stack->inputs.container != LS_IN_PHOTO) continue;
            if (!pass) channels = ls_max(channels, stack->inputs.dims[2]);
            if (pass) stack->inputs.dims[2] = stack->inputs.brick[2] = channels;
        }
}

static int check_alike(const ls_stack *stack, const ls_stack *first, ls_error *err) {
    const ls_raster *its = &stack->inputs, *firsts = &first->inputs;
    bool pixels = ls_raster_divisor(its) > 1 && ls_raster_divisor(firsts) > 1 &&
                  !(its->array && firsts->array);
    if (!pixels && ls_raster_divisor(its) != ls_raster_divisor(firsts))
        return LS_REFUSE(
            err, "%s holds %s, but %s holds %s, which is scaled otherwise; give files of one kind",
            ls_name_of_raster(its).text, ls_element_text(its->element).text,
            ls_name_of_raster(firsts).text, ls_element_text(firsts->element).text);
    if (!stack->masks.path || ls_channels_of(&stack->masks) == ls_channels_of(&first->masks))
        return 0;
    return LS_REFUSE(err, "%s has %s, but %s has %" PRId64 "; give masks of one kind",
                     ls_name_of_raster(&stack->masks).text,
                     ls_counted(ls_channels_of(&stack->masks), "channel").text,
                     ls_name_of_raster(&first->masks).text, ls_channels_of(&first->masks));
}

/* A square grid has the same shape either way round. */
static int check_axis_order(ls_dataset *dataset, const ls_raster *raster, const char *trained,
                            ls_error *err) {
    if (!raster->axis_names) return 0;
    const char **first = &dataset->facts.guide.axes, *wanted = trained ? trained : *first;
    ls_axis_names names =
        ls_axis_names_but(raster->axis_names, raster->array, raster->channel_axis);
    if (wanted && ls_axes_are_swapped(names.text, wanted))
        return LS_REFUSE(err, "%s has the dimensions (%s), but %s (%s); transpose it to that order",
                         ls_name_of_raster(raster).text, raster->axis_names->text,
                         trained ? "the training data had" : "the first input has", wanted);
    return *first ? 0 : LS_PRINT(*first, &dataset->pool, err, "%s", names.text);
}

static int read_stacks(ls_dataset *dataset, const ls_dataset_request *request, ls_error *err) {
    ls_volumes *self = dataset->volumes;
    ls_stack *first = self->stacks;
    ls_reading_hints hints = {request->axes,
                              request->least_axes,
                              request->expected ? request->expected->shape.c : 0,
                              request->guide.layout ? LS_ANY_LAYOUT : request->settings->layout,
                              request->guide.layout,
                              self->count > 1 && first[1].inputs.path == first->inputs.path};
    settle_photo_channels(self, request);
    self->same_size = true;
    for (ls_stack *stack = first; stack < first + self->count; stack++) {
        ls_spill_jump();
        LS_TRY(ls_read_axes(&self->axes, stack, &hints, err));
        LS_TRY(check_alike(stack, first, err));
        LS_TRY(check_axis_order(dataset, &stack->inputs, request->guide.axes, err));
        LS_TRY(check_axis_order(dataset, &stack->masks, request->guide.axes, err));
        hints.axes = self->axes;
        hints.channels = self->channels = ls_channels_of(&stack->inputs);
        stack->first = dataset->facts.samples;
        stack->first_pixel = self->pixels;
        dataset->facts.samples += stack->count;
        self->pixels += stack->count * ls_volume_of(stack->size);
        if (self->pixels >= LS_TOO_LARGE)
            return LS_REFUSE(err, "%s: over 2^42 pixels are too many; use fewer",
                             request->files.items[0]);
        self->same_size &= ls_equal_sizes(stack->size, first->size);
        LS_EACH_AXIS(k)
            self->largest.at[k] = ls_max(self->largest.at[k], stack->size.at[k]);
        dataset->facts.gaps |= stack->inputs.array ? stack->inputs.array->packing.fill_count > 0
                                                   : stack->inputs.missing != 0;
    }
    return 0;
}

static void note_facts(ls_dataset *dataset) {
    ls_volumes *self = dataset->volumes;
    ls_dataset_facts *facts = &dataset->facts;
    const ls_raster *inputs = &self->stacks->inputs, *masks = &self->stacks->masks;
    bool plain = !masks->path || masks->channel_axis == LS_NO_AXIS;
    self->mask_channels = plain ? 1 : ls_channels_of(masks);
    self->masks = (ls_mask_record){true, .channels = plain ? LS_NO_CHANNELS
                                                     : masks->channel_axis == masks->rank - 1
                                                         ? LS_CHANNELS_AT_END
                                                         : LS_CHANNELS_FIRST};
    facts->form = (ls_sample_form){{1, .c = self->channels}, self->axes, LS_F32, .masked = true};
    ls_set_size(&facts->form, self->largest);
    facts->unpacking.scale = 1;
    if (self->channels > 1 && inputs->array)
        facts->guide.layout = ls_layout_with(self->axes, inputs->channel_axis < inputs->rank - 1);
    for (const ls_stack *stack = self->stacks; stack < self->stacks + self->count; stack++) {
        ls_spill_jump();
        facts->fingerprint = ls_digest(facts->fingerprint ^ (uint64_t)stack->count, &stack->size,
                                       sizeof stack->size);
        uint64_t rows = stack->inputs.array ? stack->inputs.array->rows_digest : 0;
        bool known = rows && (stack == self->stacks || facts->input_digest);
        facts->input_digest = known ? facts->input_digest + rows : 0;
        if (stack->inputs.array)
            facts->packing_digest = ls_random(
                facts->packing_digest ^ ls_packing_digest(&stack->inputs.array->packing), 0);
    }
    ls_dataset_adopt_split(dataset, &(ls_split){0});
}

/* A few values of the first, the middle and the last sample. */
static int add_values_to_fingerprint(ls_dataset *dataset, ls_error *err) {
    const ls_volumes *self = dataset->volumes;
    float values[2048];
    for (int64_t third = 0; third < 3 && self->channels <= LS_COUNT(values); third++) {
        int64_t sample = (dataset->facts.samples - 1) * third / 2;
        ls_size size = ls_stack_with_sample(self, sample)->size;
        ls_box row = {{{(size.at[LS_DEPTH] - 1) * third / 2, size.at[LS_HEIGHT] / 2, 0}},
                      {{1, 1, ls_min(size.at[LS_WIDTH], LS_COUNT(values) / self->channels)}}};
        LS_TRY(ls_read_inputs(values, dataset, sample, row, err));
        dataset->facts.fingerprint = ls_digest(dataset->facts.fingerprint, values,
                                               4 * row.size.at[LS_WIDTH] * self->channels);
    }
    return 0;
}

/* As against a label, or a row of targets, for each sample. */
static bool has_pixels(const ls_raster *mask, const ls_raster *image) {
    enum { NARROWEST = 32 };
    if (!mask->array || mask->rank != 2) return !mask->array || mask->rank > 2;
    int64_t width = mask->dims[1];
    return mask->element.kind != LS_REAL && width >= NARROWEST &&
           (width == image->dims[1] || width == image->dims[2]);
}

static void mention_doubts(const ls_dataset *dataset, const ls_finder *finder) {
    const ls_log *log = &dataset->job->log;
    const ls_volumes *self = dataset->volumes;
    if (finder->passed_over)
        ls_say(log, LOCKSTEP_NOTICE, "passing over %s that are masks by their names or contents",
               ls_counted(finder->passed_over, "file").text);
    if (finder->unnamed)
        ls_say(log, LOCKSTEP_WARNING,
               "passing over %s, such as %s, whose names say neither image nor mask; to use them, "
               "name them as the others are",
               ls_counted(finder->unnamed, "array").text, finder->first_unnamed.text);
    for (const ls_stack *stack = self->stacks; stack < self->stacks + self->count; stack++) {
        ls_spill_step();
        if (!stack->inputs.turned || !stack->masks.path || stack->masks.turned) continue;
        ls_say(log, LOCKSTEP_WARNING,
               "%s and any others with an EXIF orientation are turned as a viewer shows them; if "
               "their masks were drawn on the stored pixels, remove that tag",
               stack->inputs.path);
        break;
    }
}

static int list(ls_dataset *dataset, const ls_dataset_request *request, ls_pool *scratch,
                ls_error *err) {
    ls_finder finder = {request, dataset->job->comm, &dataset->pool, scratch, .err = err};
    LS_TRY(LS_NEW(dataset->volumes, 1, &dataset->own_pool, err));
    int status = ls_find_images_and_masks(&finder);
    dataset->volumes->seems_masked =
        finder.images.count && finder.masks.count &&
        has_pixels(&finder.masks.items->raster, &finder.images.items->raster);
    LS_TRY(status);
    LS_TRY(ls_check_pairs(&finder, err));
    LS_TRY(make_stacks(dataset, &finder, err));
    LS_TRY(read_stacks(dataset, request, err));
    mention_doubts(dataset, &finder);
    dataset->facts.guide.inputs = finder.inputs_name;
    note_facts(dataset);
    LS_TRY(ls_window_reader_open(dataset, err));
    return dataset->volumes->reader ? add_values_to_fingerprint(dataset, err) : 0;
}

static int check_all_see_the_same(const ls_dataset *dataset, ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    uint64_t firsts = dataset->facts.fingerprint;
    LS_TRY(ls_comm_broadcast(comm, &firsts, sizeof firsts, 0, err));
    return ls_comm_agree(comm,
                         firsts == dataset->facts.fingerprint
                             ? 0
                             : LS_REFUSE(err,
                                         "%s: is not what rank 0 finds under that name; every rank "
                                         "must see all images and masks, so copy them to each host",
                                         ls_dataset_name(dataset)),
                         err);
}

int ls_volumes_open(ls_dataset **dataset, lockstep_job *job, const ls_dataset_request *request,
                    ls_error *err) {
    ls_pool scratch = {.spills = true};
    int status = ls_dataset_begin(dataset, job, request->settings, request->files, err);
    if (!status) {
        ls_dataset_take_request(*dataset, request);
        status = list(*dataset, request, &scratch, err);
    }
    ls_pool_free(&scratch);
    LS_TRY(ls_comm_agree(job->comm, status, err));
    return check_all_see_the_same(*dataset, err);
}
