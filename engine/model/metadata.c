#include "model/metadata.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/shape.h"
#include "data/text/unicode.h"
#include "ir/serialize.h"

#define FORMAT_KEY "lockstep.format"
#define MODEL_KEY "lockstep.model"
#define GRAPH_KEY "lockstep.graph"
#define CLASSES_KEY "lockstep.classes"
#define COLUMNS_KEY "lockstep.columns"
#define RECORD_KEY "lockstep.record"
#define WORDS_KEY "lockstep.vocabulary"

json_t *ls_class_names_json(const ls_classes *classes) {
    json_t *names = json_array();
    for (int64_t i = 0; i < classes->count; i++)
        json_array_append_new(names, classes->names ? json_string(classes->names[i])
                                                    : json_sprintf("%" PRId64, i));
    return names;
}

/* Writes a JSON list, if there is room, and gives its length, or 0 if an item is not UTF-8. */
static size_t print_list(char *text, size_t room, const char *const *items, int64_t count) {
    size_t length = 0;
    for (int64_t i = 0; i < count; i++) {
        if (room) text[length] = i ? ',' : '[';
        length++;
        json_t *item = json_string(items[i]);
        size_t size = json_dumpb(item, room ? text + length : NULL, room ? room - length : 0,
                                 JSON_ENCODE_ANY);
        json_decref(item);
        if (!size) return 0;
        length += size;
    }
    if (room) text[length] = ']';
    return length + 1;
}

/* A string that holds a JSON list, or NULL. A tree would take 100 bytes for each item. */
static json_t *list_text(const char *before, const char *const *items, int64_t count,
                         const char *after) {
    size_t start = strlen(before), length = print_list(NULL, 0, items, count), end = strlen(after);
    char *text = length ? malloc(start + length + end + 1) : NULL;
    if (!text) return NULL;
    memcpy(text, before, start + 1);
    bool whole = print_list(text + start, length, items, count) == length;
    memcpy(text + start + length, after, end + 1);
    json_t *string = whole ? json_string(text) : NULL;
    free(text);
    return string;
}

static json_t *classes_text(const ls_classes *classes) {
    ls_phrase rest = ls_phrase_of(",\"numeric\":%s}", classes->numeric ? "true" : "false");
    return classes->names ? list_text("{\"names\":", classes->names, classes->count, rest.text)
                          : json_sprintf("{\"names\":null%s", rest.text);
}

static int add_words(json_t *metadata, lockstep_strings words, ls_error *err) {
    if (!words.count ||
        !json_object_set_new(metadata, WORDS_KEY, list_text("", words.items, words.count, "")))
        return 0;
    json_decref(metadata);
    return LS_REFUSE(err, "the data's vocabulary has a word that is not UTF-8; pack it again");
}

int ls_metadata_write(json_t **metadata, const ls_settings *settings, const ls_network *network,
                      const ls_classes *classes, const char *columns, const ls_data_record *record,
                      ls_pool *pool, ls_error *err) {
    ls_settings kept;
    LS_TRY(ls_settings_read(&kept, NULL, NULL, (lockstep_strings){0}, pool, err));
    kept.model.layers = settings->model.layers;
    kept.model.preset = settings->model.preset;
    kept.model.classes = settings->model.classes;
    kept.data.inputs = settings->data.inputs;
    kept.data.labels = settings->data.labels;
    kept.data.ignore_label = settings->data.ignore_label;
    kept.data.shape = settings->data.shape;
    kept.data.layout = settings->data.layout;
    kept.data.image_size = settings->data.image_size;
    kept.data.resize = settings->data.resize;
    kept.data.patch = settings->data.patch;
    kept.data.tile = settings->data.tile;
    kept.data.tile_overlap = settings->data.tile_overlap;
    kept.data.max_length = settings->data.max_length;
    if (network->input.stored == LS_I32)
        LS_TRY(LS_PRINT(kept.data.vocabulary, pool, err, "%" PRId64, network->input.vocabulary));
    kept.data.mean = settings->data.mean;
    kept.data.std = settings->data.std;
    kept.training.loss = settings->training.loss;
    kept.training.scale_targets = settings->training.scale_targets;
    kept.data.positive_class = settings->data.positive_class;
    const char *text, *graph_text, *record_text;
    LS_TRY(ls_graph_to_json(&graph_text, &network->graph, pool, err));
    LS_TRY(ls_settings_write(&text, &kept, pool, err));
    LS_TRY(ls_record_write(&record_text, record, pool, err));
    /* Hugging Face's loaders look for "format". */
    *metadata = json_pack("{ss ss ss ss so ss}", "format", "pt", FORMAT_KEY,
                          ls_phrase_of("%d", LS_MODEL_FORMAT).text, MODEL_KEY, text, GRAPH_KEY,
                          graph_text, CLASSES_KEY, classes_text(classes), RECORD_KEY, record_text);
    if (columns) json_object_set_new(*metadata, COLUMNS_KEY, json_string(columns));
    return add_words(*metadata, network->words, err);
}

/* As it is escaped twice over. */
static int64_t stored_bytes(const char *text) {
    int64_t bytes = 5; /* its quotes and comma */
    for (; *text; text++)
        bytes += (unsigned char)*text < ' ' ? 7 : strchr("\"\\", *text) ? 4 : 1;
    return bytes;
}

int64_t ls_metadata_bytes(const ls_network *network, const ls_classes *classes,
                          const char *columns) {
    /* Two headers are kept, and passing copies leave holes in the heap. A parameter has up to four
     * entries and its layer's settings; a channel has its mean and std in each config and record.
     * The graph is read as a tree. */
    enum {
        COPIES = 5,
        PARAMETER_BYTES = 1536,
        CHANNEL_BYTES = 1024,
        MOST_CHANNELS = 4096,
        NODE_BYTES = 2048,
        CONSTANT_BYTES = 128
    };
    int64_t text = columns ? stored_bytes(columns) : 0;
    for (int64_t i = 0; classes->names && i < classes->count; i++)
        text += stored_bytes(classes->names[i]);
    for (int i = 0; i < network->words.count; i++)
        text += stored_bytes(network->words.items[i]);
    int64_t channels = network->input.shape.c > MOST_CHANNELS ? 1 : network->input.shape.c;
    return COPIES * text + (int64_t)network->parameter_count * PARAMETER_BYTES +
           channels * CHANNEL_BYTES + (int64_t)network->graph.node_count * NODE_BYTES +
           network->written_constants * CONSTANT_BYTES;
}

bool ls_has_metadata(const ls_tensor_file *file) {
    return ls_tensor_file_metadata(file, FORMAT_KEY);
}

bool ls_is_model_for_masks(const char *path) {
    ls_tensor_file file = {0};
    ls_data_record record = {0};
    ls_error unused;
    const char *text = ls_tensor_file_open(&file, path, &unused)
                           ? NULL
                           : ls_tensor_file_metadata(&file, RECORD_KEY);
    bool masks =
        text && !ls_record_read(&record, text, path, &file.pool, &unused) && record.masks.used;
    ls_tensor_file_close(&file);
    return masks;
}

static int damaged(const char *path, const char *part, ls_error *err) {
    return LS_REFUSE(err,
                     "%s is damaged: its metadata lacks a sound %s; copy it again, or if you wrote "
                     "it, see the manual's graphs.md",
                     path, part);
}

static int copy_classes(ls_metadata *metadata, json_t *described, const char *path, ls_pool *pool,
                        ls_error *err) {
    json_t *list;
    int numeric;
    if (json_unpack(described, "{so sb}", "names", &list, "numeric", &numeric))
        return damaged(path, CLASSES_KEY, err);
    if (metadata->settings.training.loss.answer != LS_ONE_CLASS) return 0;
    metadata->classes = (ls_classes){.count = metadata->settings.model.classes, .numeric = numeric};
    if (json_is_null(list)) return 0;
    if ((int64_t)json_array_size(list) != metadata->classes.count)
        return damaged(path, CLASSES_KEY, err);
    const char **names;
    LS_TRY(LS_NEW(names, metadata->classes.count, pool, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        LS_TRY(name ? LS_PRINT(names[i], pool, err, "%s", name) : damaged(path, CLASSES_KEY, err));
    }
    metadata->classes.names = names;
    return ls_compose_names(names, metadata->classes.count, pool,
                            err); /* format 1 left some apart */
}

static int copy_words(ls_metadata *metadata, json_t *list, const char *path, ls_pool *pool,
                      ls_error *err) {
    const char **words;
    if (!json_array_size(list)) return damaged(path, WORDS_KEY, err);
    LS_TRY(LS_NEW(words, (int64_t)json_array_size(list), pool, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        LS_TRY(word ? LS_PRINT(words[i], pool, err, "%s", word) : damaged(path, WORDS_KEY, err));
    }
    metadata->words = (lockstep_strings){words, (int)json_array_size(list)};
    return 0;
}

static int parse(ls_metadata *metadata, const char *format, const char *model, const char *classes,
                 const char *path, ls_pool *pool, ls_error *err) {
    if (!format)
        return LS_REFUSE(
            err,
            "%s holds weights but not a Lockstep model, as its metadata has no " FORMAT_KEY
            "; train from it with "
            "weights=%s and its layers or preset, and use that run's model.safetensors",
            path, path);
    if (strtol(format, NULL, 10) > LS_MODEL_FORMAT)
        return LS_REFUSE(err, "%s has format %.16s, and this Lockstep reads up to %d; upgrade it",
                         path, format, LS_MODEL_FORMAT);
    if (!model || !classes) return damaged(path, model ? CLASSES_KEY : MODEL_KEY, err);
    const ls_settings *settings = &metadata->settings;
    LS_TRY(ls_settings_read(&metadata->settings, model, path, (lockstep_strings){0}, pool, err));
    if (!settings->model.classes || !settings->data.shape.count || !settings->data.mean.count ||
        !settings->data.std.count)
        return damaged(path, MODEL_KEY ", with classes, shape, mean and std", err);
    const ls_mask_record *masks = &metadata->record.masks;
    if (masks->used && settings->data.shape.count < 2) return damaged(path, MODEL_KEY, err);
    metadata->settings.model.dense = masks->used;
    if (masks->yes && ls_serves_either_answer(settings->training.loss))
        metadata->settings.training.loss.answer = LS_YES_OR_NO;
    json_t *described = json_loads(classes, 0, NULL);
    int status = copy_classes(metadata, described, path, pool, err);
    json_decref(described);
    return status;
}

/* Format 1 has none, and so its layers or preset give it. */
static int adopt_graph(ls_settings *settings, const char *text, const char *path, ls_pool *pool,
                       ls_error *err) {
    settings->model.graph.takes_tokens = settings->data.vocabulary;
    LS_TRY(LS_PRINT(settings->model.graph.path, pool, err, "%s", path));
    return text ? LS_PRINT(settings->model.graph.text, pool, err, "%s", text) : 0;
}

int ls_metadata_read(ls_metadata *metadata, const ls_tensor_file *file, const char *path,
                     ls_comm *comm, ls_pool *pool, ls_error *err) {
    *metadata = (ls_metadata){0};
    const char *texts[] = {FORMAT_KEY, MODEL_KEY,  CLASSES_KEY, COLUMNS_KEY,
                           WORDS_KEY,  RECORD_KEY, GRAPH_KEY};
    for (int i = 0; i < LS_COUNT(texts); i++) {
        texts[i] = ls_tensor_file_metadata(file, texts[i]);
        if (comm) LS_TRY(ls_comm_share_text(comm, &texts[i], pool, err));
    }
    bool readable = texts[0] && strtol(texts[0], NULL, 10) <= LS_MODEL_FORMAT;
    int status =
        readable && texts[5] ? ls_record_read(&metadata->record, texts[5], path, pool, err) : 0;
    if (!status) status = parse(metadata, texts[0], texts[1], texts[2], path, pool, err);
    /* Format 1 notes nothing of a table without a header, which is the digest 1 (table/record.h).
     */
    if (!status && !texts[3] && !strcmp(texts[0], "1")) texts[3] = "1";
    if (!status && texts[3]) status = LS_PRINT(metadata->columns, pool, err, "%s", texts[3]);
    if (!status) status = adopt_graph(&metadata->settings, texts[6], path, pool, err);
    if (!status && texts[4]) {
        json_t *words = json_loads(texts[4], 0, NULL);
        status = copy_words(metadata, words, path, pool, err);
        json_decref(words);
    }
    return comm ? ls_comm_agree(comm, status, err) : status;
}

static ls_sample_form form_of_tokens(const ls_data_settings *data, int64_t values) {
    int64_t length =
        data->max_length ? data->max_length : (int64_t)data->shape.items[data->shape.count - 1];
    int64_t vocabulary = data->vocabulary ? strtoll(data->vocabulary, NULL, 10) : 0;
    return (ls_sample_form){{1, 1, length, 1},
                            1,
                            LS_I32,
                            .values = values,
                            .vocabulary = ls_min(ls_max(vocabulary, 0), INT32_MAX)};
}

ls_sample_form ls_form_of(const ls_settings *settings) {
    int64_t values = settings->training.loss.answer == LS_ONE_CLASS ? 0 : settings->model.classes;
    if (ls_network_takes_tokens(&settings->model)) return form_of_tokens(&settings->data, values);
    ls_sample_form form = {.stored = settings->model.dense ? LS_F32 : LS_U8,
                           .values = values,
                           .masked = settings->model.dense};
    (void)ls_form_of_setting(&form, settings->data.shape);
    return form;
}
