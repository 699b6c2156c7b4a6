/* print.c: a tree back into YAML, through libyaml's emitter. */
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "config/yaml.h"

/* Whether to write it on one line: it holds nothing but scalars and lists of them. */
static bool is_flat(const ls_yaml *value) {
    for (int i = 0; i < value->count; i++) {
        const ls_yaml *child = value->entries[i].value;
        if (child->kind == LS_MAP || !is_flat(child)) return false;
    }
    return true;
}

static bool emit_value(yaml_emitter_t *emitter, const ls_yaml *value, int block_levels) {
    yaml_event_t event;
    if (value->kind == LS_SCALAR) {
        yaml_char_t *text = (yaml_char_t *)(ls_yaml_is_null(value) ? "null" : value->text);
        yaml_scalar_style_t style =
            value->quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE;
        return yaml_scalar_event_initialize(&event, NULL, NULL, text, -1, 1, 1, style) &&
               yaml_emitter_emit(emitter, &event);
    }
    bool map = value->kind == LS_MAP, flow = block_levels <= 0 && is_flat(value);
    bool ok =
        map ? yaml_mapping_start_event_initialize(
                  &event, NULL, NULL, 1, flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE)
            : yaml_sequence_start_event_initialize(&event, NULL, NULL, 1,
                                                   flow ? YAML_FLOW_SEQUENCE_STYLE
                                                        : YAML_BLOCK_SEQUENCE_STYLE);
    ok = ok && yaml_emitter_emit(emitter, &event);
    for (int i = 0; ok && i < value->count; i++)
        ok = (!map || emit_value(emitter, value->entries[i].key, 0)) &&
             emit_value(emitter, value->entries[i].value, block_levels - 1);
    return ok &&
           (map ? yaml_mapping_end_event_initialize(&event)
                : yaml_sequence_end_event_initialize(&event)) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit_document(yaml_emitter_t *emitter, const ls_yaml *root, int block_levels) {
    yaml_event_t event;
    return yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
           yaml_emitter_emit(emitter, &event) &&
           yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) &&
           yaml_emitter_emit(emitter, &event) && emit_value(emitter, root, block_levels) &&
           yaml_document_end_event_initialize(&event, 1) && yaml_emitter_emit(emitter, &event);
}

int ls_yaml_print(const char **text, const ls_yaml *root, int block_levels, ls_pool *pool,
                  ls_error *err) {
    char *written = NULL;
    size_t size = 0;
    yaml_emitter_t emitter;
    FILE *stream = open_memstream(&written, &size);
    bool ok = stream && yaml_emitter_initialize(&emitter);
    if (ok) {
        yaml_emitter_set_output_file(&emitter, stream);
        yaml_emitter_set_unicode(&emitter, 1);
        yaml_emitter_set_width(&emitter, -1);
        ok = emit_document(&emitter, root, block_levels);
        yaml_emitter_delete(&emitter);
    }
    if (stream && fclose(stream)) ok = false;
    int status =
        ok ? LS_PRINT(*text, pool, err, "%.*s", (int)size - 1, written)
           : LS_REFUSE(
                 err, "the settings cannot be written as YAML; use names and paths that are UTF-8");
    free(written);
    return status;
}
