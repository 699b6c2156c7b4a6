#include "data/volume/window.h"

#include <math.h>

#include "data/internals.h"
#include "data/volume/bricks.h"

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
    const ls_raster *raster = &ls_stack_with_sample(dataset->volumes, sample)->inputs;
    int flaws = 0;
    for (int64_t i = 0; raster->missing != 0 && i < count; i++)
        inputs[i] = inputs[i] == raster->missing ? NAN : inputs[i];
    for (int64_t i = 0; i < count; i++)
        flaws |= inputs[i] - inputs[i] != 0;
    for (int64_t i = 0; flaws && i < count; i++) {
        if (isfinite(inputs[i])) continue;
        if (!isnan(inputs[i]) || !dataset->facts.gaps)
            return LS_REFUSE(
                err, "%s: the input is %s; replace it%s",
                ls_pixel_place(dataset->volumes, false, sample, box, i / channels).text,
                isnan(inputs[i]) ? "NaN" : "infinite",
                !isnan(inputs[i]) ? ""
                : raster->array   ? ", or mark it as missing with a _FillValue"
                                  : ", or mark it as missing with GDAL's nodata");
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
    (void)ls_take_turn(volumes->reader);
    int status = ls_read_floats(inputs, dataset, false, sample, box, part, err);
    ls_end_turn(volumes->reader);
    return status ? status : mend_inputs(inputs, dataset, sample, box, err);
}

/* ---- Masks ---- */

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

static int visit_pieces(float *values, ls_mask_visitor *visit, void *context, ls_dataset *dataset,
                        int64_t sample, ls_box box, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    ls_size step = ls_staged_size(box.size, volumes->mask_channels);
    for (ls_box piece = {0}; ls_next_piece(&piece, box, step);) {
        LS_TRY(ls_read_floats(values, dataset, true, sample, piece, piece, err));
        LS_TRY(mark_ignored(values, dataset, sample, piece, err));
        if (volumes->answer == LS_ONE_CLASS && volumes->mask_channels > 1)
            LS_TRY(undo_one_hot(values, volumes, sample, piece, err));
        LS_TRY(visit(context, values, piece, err));
    }
    return 0;
}

int ls_visit_mask(ls_mask_visitor *visit, void *context, ls_dataset *dataset, int64_t sample,
                  ls_box box, ls_error *err) {
    ls_window_reader *reader = dataset->volumes->reader;
    int status = visit_pieces(ls_take_turn(reader), visit, context, dataset, sample, box, err);
    ls_end_turn(reader);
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
