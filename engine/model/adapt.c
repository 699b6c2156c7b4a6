#include "model/adapt.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model/head.h"
#include "model/names.h"

const ls_stored_tensor *ls_find_match(const ls_tensor_file *file, const char *name,
                                      const ls_parameter *parameter) {
    const ls_stored_tensor *tensor = ls_tensor_file_find(file, name);
    if (!tensor || tensor->axes != parameter->shape.rank || tensor->left_out) return NULL;
    for (int axis = 0; axis < tensor->axes; axis++) {
        bool adapted = axis == 0 ? tensor->rows != NULL : axis == 1 && tensor->other_channels;
        if (!adapted && tensor->shape[axis] != parameter->shape.at[axis]) return NULL;
    }
    return tensor;
}

static bool is_loaded(const ls_tensor_file *file, const ls_parameter *parameter) {
    return ls_find_match(file, parameter->name, parameter);
}

/* ---- What does not fit ---- */

static bool is_unused(const char *name, const ls_network *network) {
    return !ls_ends_with(name, "num_batches_tracked") && strstr(name, "optimizer.") != name &&
           strstr(name, "lockstep.") != name && !ls_parameter_called(network, name);
}

/* The number that a layer without a name goes by, or -1. */
static long layer_number(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits && name[digits] == '.' ? strtol(name, NULL, 10) : -1;
}

/* Whether the tensor's layer lies among those that are loaded, which were then trained with it. */
static bool lies_within(const char *name, const ls_tensor_file *file, const ls_network *network) {
    size_t outermost = strcspn(name, ".") + 1;
    long number = layer_number(name);
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        bool near = !strncmp(name, parameter->name, outermost) ||
                    (number >= 0 && number < layer_number(parameter->name));
        if (near && is_loaded(file, parameter)) return true;
    }
    return false;
}

/* A last layer that is `fresh` needs no tensors. */
static int compare(ls_name_list *unused, const ls_tensor_file *file, const ls_network *network,
                   bool fresh, ls_error *err) {
    ls_name_list wrong = {0}, within = {0};
    for (const ls_stored_tensor *tensor = file->tensors;
         tensor < file->tensors + file->tensor_count; tensor++) {
        if (!is_unused(tensor->name, network)) continue;
        ls_list_name(unused, tensor->name, "");
        if (lies_within(tensor->name, file, network)) ls_list_name(&within, tensor->name, "");
    }
    for (const ls_parameter *parameter = network->parameters;
         parameter < network->parameters + network->parameter_count; parameter++) {
        const ls_stored_tensor *tensor = ls_tensor_file_find(file, parameter->name);
        if (is_loaded(file, parameter) || (fresh && parameter->in_last_layer)) continue;
        ls_list_name(&wrong, parameter->name,
                     !tensor ? " is missing"
                             : ls_phrase_of(" is %.40s, not %.40s",
                                            ls_shape_text(tensor->shape, tensor->axes).text,
                                            ls_dims_text(parameter->shape).text)
                                   .text);
    }
    const char *remedy = network->from_file ? "Make its tensors and its graph agree"
                                            : "Use the layers or preset that it was trained with";
    if (wrong.count)
        return LS_REFUSE(err, "%s does not match the model in %s: %s%s%s. %s", file->path,
                         ls_counted(wrong.count, "tensor").text, wrong.text,
                         unused->count ? "; it holds instead " : "", unused->text, remedy);
    if (!within.count) return 0;
    return LS_REFUSE(err,
                     "%s is of a network with more to it: the model has no place for %s that the "
                     "others were trained with: %s. "
                     "%s, or save it without those",
                     file->path, ls_counted(within.count, "tensor").text, within.text, remedy);
}

int ls_weights_check(const ls_tensor_file *file, const ls_network *network, ls_error *err) {
    return compare(&(ls_name_list){0}, file, network, false, err);
}

/* ---- The first convolution ---- */

static void fit_channels(ls_tensor_file *file, const ls_network *network) {
    const ls_parameter *first = network->parameters;
    ls_stored_tensor *tensor = ls_tensor_file_find(file, first->name);
    if (!tensor || network->input.axes != 2 || first->shape.rank != 4 || tensor->axes != 4 ||
        first->shape.at[1] != network->input.shape.c)
        return;
    /* Nothing says what other bands than grey and RGB would be. */
    int64_t stored = tensor->shape[1];
    tensor->other_channels = stored != first->shape.at[1] && (stored == 1 || stored == 3);
}

/* As in timm: one channel gets the sum of the filters. More get them in turn, scaled so that the
 * output keeps its size. */
static int read_for_channels(float *values, const ls_tensor_file *file,
                             const ls_stored_tensor *tensor, const ls_parameter *parameter,
                             ls_span span, ls_error *err) {
    enum { PIECE = 256 };
    int64_t stored = tensor->shape[1], channels = parameter->shape.at[1];
    int64_t pixels = parameter->shape.at[2] * parameter->shape.at[3];
    float scale = channels == 1 ? 1 : (float)((double)stored / (double)channels), read[PIECE];
    memset(values, 0, (size_t)(span.end - span.first) * sizeof *values);
    for (int64_t at = span.first, count; at < span.end; at += count) {
        int64_t filter = at / pixels / channels, channel = at / pixels % channels % stored;
        count = ls_min(ls_min(pixels - at % pixels, span.end - at), PIECE);
        for (int64_t c = channel; c < (channels == 1 ? stored : channel + 1); c++) {
            int64_t first = (filter * stored + c) * pixels + at % pixels;
            LS_TRY(ls_tensor_file_read_floats(read, file, tensor, (ls_span){first, first + count},
                                              err));
            for (int64_t i = 0; i < count; i++)
                values[at - span.first + i] += read[i] * scale;
        }
    }
    return 0;
}

/* ---- All of it ---- */

int ls_read_adapted(float *values, const ls_tensor_file *file, const ls_stored_tensor *tensor,
                    const ls_parameter *parameter, ls_span span, ls_error *err) {
    if (!strchr(tensor->dtype, 'F') && parameter->kind != LS_BUFFER)
        return LS_REFUSE(err, "%s: '%.100s' is %.16s; save it as F32, F16 or BF16",
                         (tensor->shard ? tensor->shard : file)->path, tensor->name, tensor->dtype);
    int64_t length = parameter->count / (tensor->rows ? parameter->shape.at[0] : 1);
    for (int64_t at = span.first, count; at < span.end; at += count) {
        int64_t row = tensor->rows ? tensor->rows[at / length] : 0;
        count = ls_min(length - at % length, span.end - at);
        if (row < 0) continue;
        ls_span from = {row * length + at % length, row * length + at % length + count};
        float *to = values + (at - span.first);
        LS_TRY(tensor->other_channels ? read_for_channels(to, file, tensor, parameter, from, err)
                                      : ls_tensor_file_read_floats(to, file, tensor, from, err));
    }
    return 0;
}

static int check_whole(const ls_tensor_file *file, ls_error *err) {
    if (fnmatch("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].safetensors", file->path,
                0) ||
        ls_ends_with(file->path, "-of-00001.safetensors"))
        return 0;
    return LS_REFUSE(
        err, "%s is one of several shards; give their index, such as model.safetensors.index.json",
        file->path);
}

int ls_weights_adapt(ls_tensor_file *file, const ls_network *network, const ls_classes *classes,
                     const ls_log *log, ls_error *err) {
    LS_TRY(check_whole(file, err));
    if (network->from_file && !network->resized) LS_TRY(ls_weights_check(file, network, err));
    LS_TRY(ls_rename_tensors(file, network, err));
    fit_channels(file, network);
    ls_head head;
    LS_TRY(ls_fit_head(&head, file, network, classes, err));
    ls_name_list unused = {0};
    LS_TRY(compare(&unused, file, network, head.fresh, err));
    file->adapted = true;
    const ls_parameter *first = network->parameters;
    const ls_stored_tensor *filters = ls_find_match(file, first->name, first);
    if (filters && filters->other_channels)
        ls_say(log, LOCKSTEP_NOTICE,
               "the filters of %s are for %s, and are %s for the data's %" PRId64, file->path,
               ls_counted(filters->shape[1], "channel").text,
               first->shape.at[1] == 1 ? "summed" : "repeated", first->shape.at[1]);
    if (unused.count)
        ls_say(log, LOCKSTEP_NOTICE, "the model has no place for %s of %s, outside its layers: %s",
               ls_counted(unused.count, "tensor").text, file->path, unused.text);
    if (*head.notice) ls_say(log, LOCKSTEP_NOTICE, "%s", head.notice);
    return 0;
}
