#include "checkpoint/card.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_KEY "lockstep.format"
#define MODEL_KEY "lockstep.model"
#define CLASSES_KEY "lockstep.classes"
#define COLUMNS_KEY "lockstep.columns"

json_t *ls_class_names_json(const ls_classes *classes) {
    json_t *names = json_array();
    for (int64_t i = 0; i < classes->count; i++)
        json_array_append_new(names, classes->names ? json_string(classes->names[i])
                                                    : json_sprintf("%" PRId64, i));
    return names;
}

static json_t *classes_text(const ls_classes *classes) {
    json_t *names = classes->names ? ls_class_names_json(classes) : json_null();
    json_t *described = json_pack("{so sb}", "names", names, "numeric", classes->numeric);
    char *text = json_dumps(described, JSON_COMPACT);
    json_t *string = json_string(text);
    free(text);
    json_decref(described);
    return string;
}

int ls_card_write(json_t **metadata, const ls_settings *settings, const ls_classes *classes,
                  int64_t columns, ls_pool *pool, ls_error *err) {
    ls_settings kept;
    LS_TRY(ls_settings_read(&kept, NULL, NULL, (lockstep_strings){0}, pool, err));
    kept.model.layers = settings->model.layers;
    kept.model.preset = settings->model.preset;
    kept.model.classes = settings->model.classes;
    kept.data.inputs = settings->data.inputs;
    kept.data.labels = settings->data.labels;
    kept.data.shape = settings->data.shape;
    kept.data.layout = settings->data.layout;
    kept.data.image_size = settings->data.image_size;
    kept.data.resize = settings->data.resize;
    kept.data.mean = settings->data.mean;
    kept.data.std = settings->data.std;
    kept.training.loss = settings->training.loss;
    const char *text;
    LS_TRY(ls_settings_write(&text, &kept, pool, err));
    /* Hugging Face's loaders look for "format". */
    *metadata = json_pack("{ss ss ss so}", "format", "pt", FORMAT_KEY,
                          ls_phrase_of("%d", LS_MODEL_FORMAT).text, MODEL_KEY, text, CLASSES_KEY,
                          classes_text(classes));
    if (columns) json_object_set_new(*metadata, COLUMNS_KEY, json_sprintf("%" PRId64, columns));
    return 0;
}

bool ls_has_card(const ls_tensor_file *file) {
    return ls_tensor_file_metadata(file, FORMAT_KEY);
}

static int damaged(const char *path, ls_error *err) {
    return LS_REFUSE(err, "%s is damaged: its metadata is not whole; copy it again", path);
}

static int copy_classes(ls_card *card, json_t *described, const char *path, ls_pool *pool,
                        ls_error *err) {
    json_t *list;
    int numeric;
    if (json_unpack(described, "{so sb}", "names", &list, "numeric", &numeric))
        return damaged(path, err);
    if (card->settings.training.loss != LS_CROSS_ENTROPY) return 0;
    card->classes = (ls_classes){.count = card->settings.model.classes, .numeric = numeric};
    if (json_is_null(list)) return 0;
    if ((int64_t)json_array_size(list) != card->classes.count) return damaged(path, err);
    const char **names;
    LS_TRY(LS_NEW(names, card->classes.count, pool, err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        LS_TRY(name ? LS_PRINT(names[i], pool, err, "%s", name) : damaged(path, err));
    }
    card->classes.names = names;
    return 0;
}

static int parse(ls_card *card, const char *format, const char *model, const char *classes,
                 const char *path, ls_pool *pool, ls_error *err) {
    if (!format)
        return LS_REFUSE(err,
                         "%s holds weights but not a Lockstep model; train from it with "
                         "weights=%s, and use that run's model.safetensors",
                         path, path);
    if (strtol(format, NULL, 10) > LS_MODEL_FORMAT)
        return LS_REFUSE(err, "%s has format %.16s, and this Lockstep reads up to %d; upgrade it",
                         path, format, LS_MODEL_FORMAT);
    if (!model || !classes) return damaged(path, err);
    const ls_settings *settings = &card->settings;
    LS_TRY(ls_settings_read(&card->settings, model, path, (lockstep_strings){0}, pool, err));
    if (!settings->model.classes || !settings->data.shape.count || !settings->data.mean.count ||
        !settings->data.std.count)
        return damaged(path, err);
    json_t *described = json_loads(classes, 0, NULL);
    int status = copy_classes(card, described, path, pool, err);
    json_decref(described);
    return status;
}

int ls_card_read(ls_card *card, const ls_tensor_file *file, const char *path, ls_comm *comm,
                 ls_pool *pool, ls_error *err) {
    *card = (ls_card){0};
    const char *texts[] = {FORMAT_KEY, MODEL_KEY, CLASSES_KEY, COLUMNS_KEY};
    for (int i = 0; i < LS_COUNT(texts); i++) {
        texts[i] = ls_tensor_file_metadata(file, texts[i]);
        if (comm) LS_TRY(ls_comm_share_text(comm, &texts[i], pool, err));
    }
    if (texts[3]) card->columns = strtoll(texts[3], NULL, 10);
    int status = parse(card, texts[0], texts[1], texts[2], path, pool, err);
    return comm ? ls_comm_agree(comm, status, err) : status;
}

ls_sample_form ls_form_of(const ls_settings *settings) {
    ls_numbers shape = settings->data.shape;
    int axes = shape.count - 1;
    return (ls_sample_form){
        .shape = {.n = 1,
                  .h = axes == 2 ? (int64_t)shape.items[1] : 1,
                  .w = axes ? (int64_t)shape.items[axes] : 1,
                  .c = (int64_t)shape.items[0]},
        .axes = axes,
        .stored = LS_U8,
        .values = settings->training.loss == LS_CROSS_ENTROPY ? 0 : settings->model.classes};
}
