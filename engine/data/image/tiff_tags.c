#include "data/image/tiff_tags.h"

#include <stdio.h>
#include <string.h>

static int on_error(TIFF *tiff, void *context, const char *module, const char *format,
                    va_list arguments) {
    (void)tiff, (void)module;
    ls_tiff_notes *notes = context;
    if (!*notes->complaint)
        (void)vsnprintf(notes->complaint, sizeof notes->complaint, format, arguments);
    return 1;
}

/* Unknown tags are let pass. A decoder that runs out of data only warns, too. */
static int on_warning(TIFF *tiff, void *context, const char *module, const char *format,
                      va_list arguments) {
    ls_tiff_notes *notes = context;
    char text[sizeof notes->complaint];
    (void)tiff, (void)module, (void)vsnprintf(text, sizeof text, format, arguments);
    if (!strcasestr(text, "premature")) return 1;
    notes->made_up = true;
    memcpy(notes->complaint, text, sizeof text);
    return 1;
}

TIFFOpenOptions *ls_tiff_options(ls_tiff_notes *notes, int64_t most_bytes) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, notes);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, notes);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, most_bytes);
    return options;
}

uint16_t ls_tiff_short(TIFF *tiff, uint32_t tag) {
    uint16_t value;
    return TIFFGetFieldDefaulted(tiff, tag, &value) ? value : 0;
}

int64_t ls_tiff_long(TIFF *tiff, uint32_t tag) {
    uint32_t value;
    return TIFFGetFieldDefaulted(tiff, tag, &value) ? value : 0;
}
