#include "model/names.h"

#include <stdlib.h>
#include <string.h>

const ls_parameter *ls_parameter_called(const ls_network *network, const char *name) {
    for (int i = 0; i < network->parameter_count; i++)
        if (!strcmp(name, network->parameters[i].name)) return &network->parameters[i];
    return NULL;
}

/* Moves past `start` if the name has it. */
static bool take(const char **name, const char *start) {
    size_t length = strlen(start);
    if (strncmp(*name, start, length) != 0) return false;
    *name += length;
    return true;
}

/* "12." after `start`. */
static bool take_number(long *number, const char **name, const char *start) {
    const char *rest = *name;
    if (!take(&rest, start)) return false;
    size_t digits = strspn(rest, "0123456789");
    if (!digits || digits > 6 || rest[digits] != '.') return false;
    *number = strtol(rest, NULL, 10);
    *name = rest + digits + 1;
    return true;
}

/* Those of DistributedDataParallel, torch.compile and Lightning. */
static bool take_wrapper(const char **name) {
    return take(name, "module.") || take(name, "_orig_mod.") || take(name, "model.");
}

/* Turns a name of the ResNet in Hugging Face's transformers into torchvision's, or leaves it. */
static int translate_resnet(const char **name, ls_pool *pool, ls_error *err) {
    const char *rest = *name;
    long stage, block, layer = 0;
    if (take(&rest, "classifier.1.")) return LS_PRINT(*name, pool, err, "fc.%s", rest);
    (void)take(&rest, "resnet.");
    ls_phrase place = {""};
    bool shortcut = false;
    if (take_number(&stage, &rest, "encoder.stages.") && take_number(&block, &rest, "layers.")) {
        place = ls_phrase_of("layer%ld.%ld.", stage + 1, block);
        shortcut = take(&rest, "shortcut.");
        if (!shortcut && !take_number(&layer, &rest, "layer.")) return 0;
    } else if (!take(&rest, "embedder.embedder.")) {
        return 0;
    }
    bool norm = take(&rest, "normalization.");
    if (!norm && !take(&rest, "convolution.")) return 0;
    if (shortcut) return LS_PRINT(*name, pool, err, "%sdownsample.%d.%s", place.text, norm, rest);
    return LS_PRINT(*name, pool, err, "%s%s%ld.%s", place.text, norm ? "bn" : "conv", layer + 1,
                    rest);
}

static bool is_hubs_resnet(const ls_tensor_file *file) {
    for (int i = 0; i < file->tensor_count; i++)
        if (strstr(file->tensors[i].name, "embedder.embedder.convolution.")) return true;
    return false;
}

int ls_rename_tensors(ls_tensor_file *file, const ls_network *network, ls_error *err) {
    bool from_hub = is_hubs_resnet(file);
    const char **stored_names; /* by parameter */
    LS_TRY(LS_NEW(stored_names, network->parameter_count, &file->pool, err));
    for (int i = 0; i < file->tensor_count; i++) {
        const char **name = &file->tensors[i].name, *stored = *name;
        /* A network's own layers may be called `model`, too. */
        while (!ls_parameter_called(network, *name) && take_wrapper(name)) {
        }
        if (from_hub && !ls_parameter_called(network, *name))
            LS_TRY(translate_resnet(name, &file->pool, err));
        const ls_parameter *parameter = ls_parameter_called(network, *name);
        if (!parameter) continue;
        const char **twin = &stored_names[parameter - network->parameters];
        if (*twin)
            return LS_REFUSE(err,
                             "%s has both %.100s and %.100s for the model's %.100s; save just one "
                             "set of weights",
                             file->path, *twin, stored, *name);
        *twin = stored;
    }
    return 0;
}
