/* sections.h: the parts of the report that come from summary.json. What it lacks is left out. */
#ifndef LS_REPORT_SECTIONS_H
#define LS_REPORT_SECTIONS_H

#include <jansson.h>

#include "report/html.h"

void ls_section_confusion(FILE *out, json_t *summary);
void ls_section_mistakes(FILE *out, json_t *summary);
void ls_section_masks(FILE *out, json_t *summary);
void ls_section_memory(FILE *out, json_t *summary);
void ls_section_time(FILE *out, json_t *summary);
void ls_section_ranks(FILE *out, json_t *summary);

static inline double ls_json_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline const char *ls_json_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

#endif
