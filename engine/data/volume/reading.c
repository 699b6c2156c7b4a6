/* Every way to read the two is tried. Of those in which the mask lies on the image, the likeliest
 * is taken: that with few channels, and no short side. */
#include "data/volume/reading.h"

#include <math.h>

#include "data/form.h"

typedef struct {
    int channel_axis;
    int64_t channels;
    ls_row_form rest; /* any axis of samples, and then space */
} cut;

typedef struct {
    cut inputs, masks;
    int axes;
    double doubt;
} reading;

static cut cut_at(const ls_raster *raster, int channel_axis) {
    cut made = {channel_axis,
                .channels = channel_axis == LS_NO_AXIS ? 1 : raster->dims[channel_axis]};
    for (int axis = 0; axis < raster->rank; axis++)
        if (axis != channel_axis) made.rest.dims[made.rest.rank++] = raster->dims[axis];
    return made;
}

/* They may come before space, before an axis of samples too, or last. */
static bool may_hold_channels(const ls_raster *raster, int axis, int axes) {
    if (raster->channel_axis != LS_NO_AXIS) return axis == raster->channel_axis;
    if (axis == LS_NO_AXIS) return true;
    if (axis == raster->rank - 1) return raster->container == LS_IN_HDF5;
    return axis < raster->rank - axes;
}

static bool lies_last(const cut *own) {
    return own->channel_axis == own->rest.rank;
}

static double doubt_of_channels(const cut *own, int axes) {
    if (own->channel_axis == LS_NO_AXIS) return 0;
    bool before_samples = own->channel_axis < own->rest.rank - axes;
    return 0.25 + 2 * before_samples +
           (own->channels > LS_FEW_CHANNELS ? log2((double)own->channels) : 0);
}

static double doubt_of(const reading *way, const ls_reading_hints *hints, bool has_masks) {
    const ls_row_form *rest = &way->inputs.rest;
    bool counted = rest->rank > way->axes;
    double doubt =
        doubt_of_channels(&way->inputs, way->axes) + (counted == hints->stands_alone ? 0.6 : 0);
    if (has_masks) doubt += doubt_of_channels(&way->masks, way->axes) + (way->masks.channels > 1);
    for (int axis = counted; axis < rest->rank; axis++)
        doubt += rest->dims[axis] > LS_FEW_CHANNELS ? 0
                 : axis == rest->rank - 1           ? 8
                 : hints->axes                      ? 0.1
                                                    : 3;
    if (hints->likely_layout && lies_last(&way->inputs) == ls_is_planar(hints->likely_layout))
        doubt += 0.01;
    if (has_masks && way->masks.channel_axis != LS_NO_AXIS &&
        lies_last(&way->masks) != lies_last(&way->inputs))
        doubt += 0.02;
    return doubt;
}

/* A mask that lacks a plane must not pass for one with fewer channels than its image. */
static bool may_hide_a_mismatch(const reading *way, const ls_reading_hints *hints,
                                ls_layout layout) {
    int64_t own = way->inputs.channels, its = way->masks.channels;
    bool certain = layout || hints->channels || (hints->axes && way->inputs.rest.rank > way->axes);
    return !certain && own != its && ls_min(own, its) > 1 && ls_max(own, its) > LS_FEW_CHANNELS;
}

static bool suits(const reading *way, const ls_stack *stack, const ls_reading_hints *hints) {
    const cut *inputs = &way->inputs;
    ls_layout layout = stack->inputs.array && stack->inputs.array->layout
                           ? stack->inputs.array->layout
                           : hints->layout;
    bool placed = inputs->channel_axis != LS_NO_AXIS && stack->inputs.channel_axis == LS_NO_AXIS;
    if (layout && placed && lies_last(inputs) == ls_is_planar(layout)) return false;
    if (inputs->rest.rank < way->axes || inputs->rest.rank > way->axes + 1) return false;
    if (!may_hold_channels(&stack->inputs, inputs->channel_axis, way->axes)) return false;
    if (hints->channels && inputs->channels != hints->channels) return false;
    /* Nor must a colour image pass for narrow grey ones. */
    int64_t width = inputs->rest.dims[inputs->rest.rank - 1];
    if (hints->channels == 1 && !stack->masks.path && !layout && stack->inputs.array &&
        inputs->channel_axis == LS_NO_AXIS && way->axes > 1 && (width == 3 || width == 4))
        return false;
    if (may_hide_a_mismatch(way, hints, layout)) return false;
    return !stack->masks.path ||
           (may_hold_channels(&stack->masks, way->masks.channel_axis, way->axes) &&
            ls_same_row_form(&inputs->rest, &way->masks.rest));
}

/* The best, and the next best. Their doubt is infinite if there is none. */
static void find_readings(reading best[2], const ls_stack *stack, const ls_reading_hints *hints) {
    int least = (int)ls_max(hints->least_axes, stack->inputs.container == LS_IN_HDF5 ? 1 : 2);
    best[0].doubt = best[1].doubt = INFINITY;
    for (int axes = least; axes <= LS_SPACE_AXES; axes++)
        for (int own = LS_NO_AXIS; own < stack->inputs.rank; own++)
            for (int its = LS_NO_AXIS; its < stack->masks.rank; its++) {
                reading way = {cut_at(&stack->inputs, own), cut_at(&stack->masks, its),
                               .axes = axes};
                if ((hints->axes && axes != hints->axes) || !suits(&way, stack, hints)) continue;
                way.doubt = doubt_of(&way, hints, stack->masks.path);
                if (way.doubt < best[1].doubt) best[1] = way;
                if (way.doubt >= best[0].doubt) continue;
                best[1] = best[0];
                best[0] = way;
            }
}

static bool can_be_read(const ls_stack *stack, ls_reading_hints hints) {
    reading best[2];
    find_readings(best, stack, &hints);
    return best->doubt < INFINITY;
}

static int refuse(const ls_stack *stack, const ls_reading_hints *hints, ls_error *err) {
    static const char *const kinds[] = {"samples", "signals", "images", "volumes"};
    ls_raster_name inputs = ls_name_of_raster(&stack->inputs);
    ls_phrase dims = ls_raster_dims_text(&stack->inputs);
    const ls_raster *masks = &stack->masks;
    if (masks->path && !can_be_read(stack, (ls_reading_hints){0})) {
        bool one_each = masks->rank == 1 || (masks->rank == 2 && masks->dims[1] == 1);
        bool as_channels = can_be_read(stack, (ls_reading_hints){.layout = LS_NCHW}) ||
                           can_be_read(stack, (ls_reading_hints){.layout = LS_NHWC});
        return LS_REFUSE(
            err, "%s is %s, but its mask %s is %s; %s%s", inputs.text, dims.text,
            ls_name_of_raster(masks).text, ls_raster_dims_text(masks).text,
            one_each && masks->array
                ? "the model answers for each pixel, so for a label for each sample, "
                  "end it with global_avgpool and linear"
            : stack->inputs.turned
                ? "give each image a mask of its own size, which it has after its EXIF orientation"
                : "give each image a mask of its own size",
            as_channels ? ", or if they differ in channels, set layout" : "");
    }
    reading best[2];
    ls_reading_hints any_channels = *hints;
    any_channels.channels = 0;
    find_readings(best, stack, &any_channels);
    if (best->doubt < INFINITY && best->inputs.channels != hints->channels)
        return LS_REFUSE(err,
                         "%s is %s, and so has %s, but the model or an earlier file has %" PRId64
                         "; give images with that many",
                         inputs.text, dims.text, ls_counted(best->inputs.channels, "channel").text,
                         hints->channels);
    return LS_REFUSE(
        err,
        "%s is %s, which cannot be read as %s%s%s%s; check patch and layout, and that "
        "this is the right file",
        inputs.text, dims.text, kinds[hints->axes],
        hints->channels ? ls_phrase_of(" with %s", ls_counted(hints->channels, "channel").text).text
                        : "",
        hints->layout ? ls_phrase_of(" in the layout %s", ls_layout_name(hints->layout)).text : "",
        masks->path ? ls_phrase_of(" under a mask of %s", ls_raster_dims_text(masks).text).text
                    : "");
}

int ls_read_axes(int *axes, ls_stack *stack, const ls_reading_hints *hints, ls_error *err) {
    reading best[2];
    find_readings(best, stack, hints);
    if (best->doubt == INFINITY) return refuse(stack, hints, err);
    if (best[1].doubt == best->doubt && best->inputs.channels * best[1].inputs.channels > 1)
        return LS_REFUSE(err,
                         "%s is %s, which may have the channels first or last; set data.layout to "
                         "%s or %s",
                         ls_name_of_raster(&stack->inputs).text,
                         ls_raster_dims_text(&stack->inputs).text,
                         ls_layout_name(ls_layout_with(best->axes, true)),
                         ls_layout_name(ls_layout_with(best->axes, false)));
    const ls_row_form *rest = &best->inputs.rest;
    *axes = best->axes;
    stack->inputs.channel_axis = best->inputs.channel_axis;
    stack->masks.channel_axis = best->masks.channel_axis;
    stack->counted = rest->rank > best->axes;
    stack->count = stack->counted ? rest->dims[0] : 1;
    LS_EACH_AXIS(k)
        stack->size.at[k] =
            k < LS_SPACE_AXES - *axes ? 1 : rest->dims[rest->rank - LS_SPACE_AXES + k];
    return 0;
}
