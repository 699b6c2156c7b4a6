#include "data/overview.h"

#include <inttypes.h>
#include <string.h>

#include "data/form.h"
#include "data/internals.h"
#include "data/loader/loader.h"
#include "data/text/unicode.h"
#include "data/volume/stack.h"

enum { MOST_CLASSES_SHOWN = 64, MOST_CHANNELS_SHOWN = 8, NAME_COLUMNS = 24 };

static void describe_array(FILE *out, const char *title, const ls_array_facts *array) {
    static const char *const places[] = {
        [LS_FILE_EACH] = "file", [LS_GROUP_EACH] = "group", [LS_DATASET_EACH] = "dataset"};
    fprintf(out, "%-10s %s %s %s, ", title, array->name, ls_element_text(array->element).text,
            ls_sizes_text(array->dims, array->rank).text);
    if (array->sources)
        fprintf(out, "virtual, from %s, ", ls_counted(array->sources, "source").text);
    if (ls_is_rescaled(&array->packing))
        fprintf(out, "times %g plus %g, ", array->packing.scale, array->packing.offset);
    if (array->packing.fill_count) fprintf(out, "missing where %g, ", array->packing.fills[0]);
    if (array->apart)
        fprintf(out, "a %s for each sample", places[array->apart]);
    else if (*array->chunk)
        fprintf(out, "in %schunks of %s", array->filtered ? "compressed " : "",
                ls_sizes_text(array->chunk, array->rank).text);
    else
        fputs("contiguous", out);
    fprintf(out, "%s%s\n", array->samples_last ? ", samples along the last axis" : "",
            array->reversed ? ", other axes reversed as in MATLAB" : "");
}

static void describe_storage(ls_reply *reply, const ls_dataset *dataset) {
    const ls_catalog *catalog = &dataset->catalog;
    const ls_contents *contents = catalog->parts->contents;
    int64_t files = 0;
    for (int64_t i = 0; i < catalog->count; i++)
        files += !i || ls_part_at(catalog, i)->location.path != catalog->parts[i - 1].location.path;
    fprintf(reply->text, "%s%s: %s in %s\n", dataset->files.items[0],
            dataset->files.count > 1 ? " ..." : "", ls_counted(catalog->rows, "sample").text,
            ls_counted(files, "file").text);
    json_object_update_new(reply->json,
                           json_pack("{ss sI sI}", "kind", "data", "samples",
                                     (json_int_t)catalog->rows, "files", (json_int_t)files));
    if (dataset->staged)
        fputs("converted  at every start; lockstep pack does it once, to this:\n", reply->text);
    if (!contents) return;
    describe_array(reply->text, "inputs", &contents->inputs);
    if (*contents->labels.name) describe_array(reply->text, "labels", &contents->labels);
}

static void describe_form(ls_reply *reply, const ls_dataset *dataset) {
    static const char *const kinds[] = {"vectors", "signals", "images", "volumes"};
    const ls_dataset_facts *facts = &dataset->facts;
    const ls_sample_form *form = &facts->form;
    ls_phrase shape = ls_form_shape_text(form);
    FILE *out = reply->text;
    json_object_set_new(reply->json, "shape", json_loads(shape.text, 0, NULL));
    if (form->stored == LS_I32) {
        fprintf(out, "%-10s sequences of up to %s from 0 to %" PRId64, "read as",
                ls_counted(form->shape.w, "token").text, facts->greatest_token);
        if (facts->vocabulary.count)
            fprintf(out, ", with a vocabulary of %d", facts->vocabulary.count);
    } else {
        fprintf(out, "%-10s %s of shape %s", "read as", kinds[form->axes], shape.text);
        if (form->axes && form->shape.c > 1)
            fprintf(out, ", channels %s", form->planar ? "first" : "last");
        if (facts->photos) fputs(", decoded from photos", out);
        if (form->stored != LS_F32) fprintf(out, ", divided by %g", ls_full_scale(form->stored));
    }
    int64_t rows = dataset->catalog.block_rows;
    fprintf(out, "\n%-10s %" PRId64 " of up to %s (%s)\n", "blocks", dataset->catalog.blocks,
            ls_counted(rows, "row").text,
            ls_bytes_text(ls_times(rows, ls_sample_bytes(form))).text);
}

static void describe_channels(ls_reply *reply, const char *key, ls_numbers numbers, bool std) {
    json_t *list = json_array();
    fprintf(reply->text, "%-10s [", key);
    for (int c = 0; c < numbers.count; c++) {
        double value = std ? ls_usable_std(numbers.items[c]) : numbers.items[c];
        json_array_append_new(list, json_real(value));
        if (c < MOST_CHANNELS_SHOWN) fprintf(reply->text, "%s%.4g", c ? ", " : "", value);
    }
    fputs(numbers.count > MOST_CHANNELS_SHOWN ? ", ...]\n" : "]\n", reply->text);
    json_object_set_new(reply->json, key, list);
}

static int describe_values(ls_reply *reply, ls_dataset *dataset, ls_error *err) {
    ls_spread spread;
    LS_TRY(ls_dataset_measure(&spread, dataset, err));
    describe_channels(reply, "mean", spread.mean, false);
    describe_channels(reply, "std", spread.std, true);
    return 0;
}

static void describe_classes(ls_reply *reply, const ls_dataset *dataset,
                             const ls_classes *classes) {
    json_t *counts = json_object();
    fprintf(reply->text, "%-10s %" PRId64 "%s\n", "classes", classes->count,
            dataset->sorted ? ", and the samples are sorted by class" : "");
    for (int64_t i = 0; i < classes->count; i++) {
        ls_phrase index = ls_phrase_of("%" PRId64, i);
        const char *name = classes->names ? classes->names[i] : index.text;
        json_object_set_new(counts, name, json_integer(dataset->class_counts[i]));
        if (i < MOST_CLASSES_SHOWN)
            fprintf(reply->text, "  %s%*s %10" PRId64 "\n", name,
                    NAME_COLUMNS - ls_fit_text(name, NAME_COLUMNS).columns, "",
                    dataset->class_counts[i]);
    }
    if (classes->count > MOST_CLASSES_SHOWN) fputs("  ... (--json has them all)\n", reply->text);
    json_object_update_new(reply->json,
                           json_pack("{sI so sb}", "classes", (json_int_t)classes->count,
                                     "class_counts", counts, "sorted", dataset->sorted));
}

/* Labels that are not classes may still be targets. */
static int describe_labels(ls_reply *reply, ls_dataset *dataset, const ls_settings *settings,
                           ls_error *err) {
    ls_row_form row = ls_part_label_form(&dataset->catalog, dataset->catalog.parts);
    ls_classes classes;
    if (!dataset->targets) {
        fprintf(reply->text, "%-10s none found, so it is for predict; labels=NAME names them\n",
                "labels");
        return 0;
    }
    if (dataset->targets == LS_CLASS_TARGETS) {
        int status = ls_dataset_find_classes(&classes, dataset, settings->model.classes, err);
        if (!status) describe_classes(reply, dataset, &classes);
        if (status != LOCKSTEP_BAD_INPUT || settings->model.classes || !ls_is_number(row.element))
            return status;
        fprintf(reply->text, "%-10s none: %s\n", "classes", err->message);
    }
    fprintf(reply->text, "%-10s %s for each sample, for the loss mse or bce\n", "targets",
            ls_counted(ls_row_elements(&row), "value").text);
    json_object_set_new(reply->json, "targets", json_integer(ls_row_elements(&row)));
    return 0;
}

static void describe_layout(ls_reply *reply, const ls_dataset *dataset,
                            const ls_settings *settings) {
    int64_t batch = settings->training.batch_size, buffer = settings->data.shuffle_buffer;
    if (!buffer) buffer = ls_shuffle_buffer_range(dataset, NULL, batch).preferred;
    ls_loader_request request = {
        .training = true, .shuffle_buffer = buffer, .batch_size = batch, .micro_batch = batch};
    char advice[2048] = "";
    bool poor = ls_loader_advice(advice, sizeof advice, dataset, &request) ||
                ls_layout_caution(advice, sizeof advice, dataset);
    fprintf(reply->text, "%-10s %s\n", "layout", poor ? advice : "fast to read, and mixes well");
    json_object_set_new(reply->json, "advice", poor ? json_string(advice) : json_null());
}

int ls_give_overview(ls_reply *reply, ls_dataset *dataset, const ls_settings *settings,
                     ls_error *err) {
    ls_dataset_request request = {.targets = settings->training.loss.answer == LS_ONE_CLASS
                                                 ? LS_CLASS_TARGETS
                                                 : LS_VALUE_TARGETS};
    for (int64_t i = 0; i < dataset->catalog.count; i++)
        if (!ls_part_has_labels(ls_part_at(&dataset->catalog, i))) request.targets = LS_NO_TARGETS;
    LS_TRY(ls_dataset_settle(dataset, &request, err));
    describe_storage(reply, dataset);
    describe_form(reply, dataset);
    if (dataset->facts.form.stored != LS_I32) LS_TRY(describe_values(reply, dataset, err));
    LS_TRY(describe_labels(reply, dataset, settings, err));
    describe_layout(reply, dataset, settings);
    return 0;
}

static void describe_raster(FILE *out, const char *title, const ls_raster *raster) {
    if (raster->array)
        describe_array(out, title, raster->array);
    else
        fprintf(out, "%-10s %s %s %s\n", title, raster->path, ls_element_text(raster->element).text,
                ls_raster_dims_text(raster).text);
}

int ls_give_mask_overview(ls_reply *reply, ls_dataset *dataset, const ls_settings *settings,
                          ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    int64_t files = 0;
    for (int64_t i = 0; i < volumes->count; i++)
        files += !i || volumes->stacks[i].inputs.path != volumes->stacks[i - 1].inputs.path;
    fprintf(reply->text, "%s%s: %s, and masks\n", dataset->files.items[0],
            dataset->files.count > 1 ? " ..." : "", ls_volumes_text(dataset).text);
    json_object_update_new(
        reply->json,
        json_pack("{ss sI sI sb so sn}", "kind", "data", "samples",
                  (json_int_t)dataset->facts.samples, "files", (json_int_t)files, "masks", true,
                  "shape", json_loads(ls_form_shape_text(&dataset->facts.form).text, 0, NULL),
                  "advice"));
    describe_raster(reply->text, "inputs", &volumes->stacks->inputs);
    describe_raster(reply->text, "labels", &volumes->stacks->masks);
    LS_TRY(describe_values(reply, dataset, err));
    ls_classes classes = {0};
    int status = ls_volumes_find_classes(&classes, dataset, settings->training.loss.answer,
                                         settings->model.classes, err);
    if (status == LOCKSTEP_BAD_INPUT)
        fprintf(reply->text, "%-10s none: %s\n", "classes", err->message);
    else if (!status && classes.count)
        describe_classes(reply, dataset, &classes);
    const ls_sample_form *form = &dataset->facts.form;
    if (status || !classes.count)
        json_object_set_new(reply->json, "targets",
                            json_integer(ls_times(volumes->mask_channels, ls_pixel_count(form))));
    return status == LOCKSTEP_BAD_INPUT ? 0 : status;
}
