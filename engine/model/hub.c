#include "model/hub.h"

#include <string.h>
#include <unistd.h>

static int check_resnet(const json_t *config, const char *path, ls_error *err) {
    const char *type = json_string_value(json_object_get(config, "model_type"));
    const char *activation = json_string_value(json_object_get(config, "hidden_act"));
    if (!type || strcmp(type, "resnet") != 0) return 0;
    const char *other = activation && strcmp(activation, "relu") != 0 ? "hidden_act" : NULL;
    static const char *const moved_strides[] = {"downsample_in_first_stage",
                                                "downsample_in_bottleneck"};
    for (int i = 0; i < LS_COUNT(moved_strides); i++)
        if (json_is_true(json_object_get(config, moved_strides[i]))) other = moved_strides[i];
    if (!other) return 0;
    return LS_REFUSE(err,
                     "%s: its %s makes this another ResNet than the presets; use other weights, or "
                     "write out its layers and move the weights away from this file",
                     path, other);
}

/* transformers has a map from "0", "1" and so on, and timm a list. */
static int copy_classes(ls_classes *classes, const json_t *config, ls_pool *pool, ls_error *err) {
    const json_t *map = json_object_get(config, "id2label"),
                 *list = json_object_get(config, "label_names");
    size_t count = map ? json_object_size(map) : json_array_size(list);
    const char **names;
    LS_TRY(LS_NEW(names, (int64_t)count, pool, err));
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(map ? json_object_get(map, ls_phrase_of("%zu", i).text)
                                                 : json_array_get(list, i));
        if (!name || !strcmp(name, "LABEL_0")) return 0; /* as transformers calls the nameless */
        LS_TRY(LS_PRINT(names[i], pool, err, "%s", name));
    }
    *classes = (ls_classes){.count = (int64_t)count, .names = names};
    return 0;
}

int ls_read_hub_config(ls_classes *classes, ls_tensor_file *file, ls_error *err) {
    const char *name = basename(file->path), *path;
    if (strstr(name, "model.safetensors") != name) return 0;
    LS_TRY(
        LS_PRINT(path, &file->pool, err, "%.*sconfig.json", (int)(name - file->path), file->path));
    if (access(path, F_OK)) return 0;
    json_error_t fault;
    json_t *config = json_load_file(path, 0, &fault);
    if (!config)
        return LS_REFUSE(err,
                         "%s, which describes the weights beside it, cannot be read: %s; copy it "
                         "again, or remove it",
                         path, fault.text);
    int status = check_resnet(config, path, err);
    if (!status) status = copy_classes(classes, config, &file->pool, err);
    json_decref(config);
    return status;
}
