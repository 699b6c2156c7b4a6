/* masks.c: each class's overlap, and a few inputs beside their true and predicted masks. */
#include <math.h>

#include "data/image/png_writer.h"
#include "report/sections.h"

static ls_phrase share_at(const json_t *list, size_t index) {
    const json_t *value = json_array_get(list, index);
    return ls_figure_text(json_is_number(value) ? json_number_value(value) : NAN, false);
}

static void put_overlaps(FILE *out, const json_t *summary) {
    const json_t *dice = json_object_get(summary, "dice"),
                 *names = json_object_get(summary, "classes");
    if (!json_array_size(dice)) return;
    ls_markup(out, "<table class='plain overlaps'>\n<tr><th>class<th>Dice<th>IoU\n");
    for (size_t c = 0; c < json_array_size(dice); c++) {
        uint8_t colour[3];
        ls_class_colour(colour, (int)c + !names); /* where each is a yes or no, black is none */
        ls_markup(out, "<tr><th><i style='background:#%02x%02x%02x'></i>", colour[0], colour[1],
                  colour[2]);
        ls_markup_text(out, names ? json_string_value(json_array_get(names, c))
                                  : ls_phrase_of("%zu", c).text);
        ls_markup(out, "<td>%s<td>%s\n", share_at(dice, c).text,
                  share_at(json_object_get(summary, "iou"), c).text);
    }
    ls_markup(out, "</table>\n");
}

static void put_preview(FILE *out, const json_t *preview) {
    static const char *const keys[] = {"input", "truth", "predicted"};
    ls_markup(out, "<figure class=preview>");
    for (int i = 0; i < 3; i++) {
        ls_markup(out, "<img alt=%s title=%s src=\"data:image/png;base64,", keys[i], keys[i]);
        ls_markup_text(out, ls_json_text(preview, keys[i]));
        ls_markup(out, "\">");
    }
    ls_markup(out, "<figcaption class=note>");
    ls_markup_text(out, ls_json_text(preview, "place"));
    ls_markup(out, "</figcaption></figure>\n");
}

void ls_section_masks(FILE *out, json_t *summary) {
    const json_t *previews = json_object_get(summary, "previews");
    if (!previews) return;
    ls_markup(out, "<h2>Masks</h2>\n<p class=note>From the last validation.%s</p>\n",
              json_array_size(previews)
                  ? " Each row has an input, its true mask and the predicted one."
                  : "");
    put_overlaps(out, summary);
    ls_markup(out, "<div class=columns>\n");
    for (size_t i = 0; i < json_array_size(previews); i++)
        put_preview(out, json_array_get(previews, i));
    ls_markup(out, "</div>\n");
}
