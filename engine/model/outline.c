#include "model/outline.h"

#include "config/yaml.h"

static bool is_one_of(const ls_yaml *word, const char *const *words) {
    while (*words && !ls_yaml_is(word, *words))
        words++;
    return *words;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

/* Whether the option is given, and some number in it is not `usual`. */
static bool differs(ls_outline *outline, const ls_yaml *options, const char *key,
                    const char *usual) {
    const ls_yaml *value = ls_yaml_find(options, key);
    if (!value || ls_yaml_is_null(value)) return false;
    if (value->kind != LS_LIST) return !ls_yaml_is(value, usual) && !ls_yaml_is(value, "valid");
    if (!outline->axes && value->count <= 3) outline->axes = value->count;
    for (int i = 0; i < value->count; i++)
        if (!ls_yaml_is(value->entries[i].value, usual)) return true;
    return false;
}

static void add_layers(ls_outline *outline, const ls_yaml *layers) {
    for (int i = 0; layers && layers->kind == LS_LIST && i < layers->count; i++) {
        const ls_yaml *type = layers->entries[i].value, *options = NULL;
        if (type->kind == LS_MAP && type->count) {
            options = type->entries[0].value;
            type = type->entries[0].key;
        }
        outline->ends_pixels |= IS_ONE_OF(type, "flatten", "linear", "global_avgpool", "embedding",
                                          "lstm", "sequence_pool");
        outline->convolves |= IS_ONE_OF(type, "conv", "conv_transpose");
        outline->grows |= IS_ONE_OF(type, "upsample", "conv_transpose");
        if (!options || options->kind != LS_MAP) continue;
        bool wide = differs(outline, options, "kernel", "1");
        bool strides = differs(outline, options, "stride", "1");
        bool padded = differs(outline, options, "padding", "0");
        bool pools = IS_ONE_OF(type, "maxpool", "avgpool") && !ls_yaml_find(options, "stride");
        outline->shrinks |= strides || (wide && (pools || !padded));
        (void)differs(outline, options, "scale", "1");
        add_layers(outline, ls_yaml_find(options, "layers"));
        add_layers(outline, ls_yaml_find(options, "shortcut"));
    }
}

ls_outline ls_outline_of(const ls_yaml *layers) {
    ls_outline outline = {.ends_pixels = !layers || !layers->count};
    add_layers(&outline, layers);
    return outline;
}
