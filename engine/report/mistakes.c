/* mistakes.c: the samples that the model got most wrong, where bad labels are often found. */
#include "report/sections.h"

/* A class's name, or a number. */
static void put_answer(FILE *out, const json_t *answer) {
    ls_markup(out, "<b>");
    ls_markup_text(out, json_is_number(answer)
                            ? ls_phrase_of("%.6g", json_number_value(answer)).text
                            : json_string_value(answer));
    ls_markup(out, "</b>");
}

static void put_mistake(FILE *out, const json_t *mistake) {
    const char *picture = ls_json_text(mistake, "picture");
    ls_markup(out, "<figure>");
    if (picture) {
        ls_markup(out, "<img alt=sample src=\"data:image/png;base64,");
        ls_markup_text(out, picture);
        ls_markup(out, "\">");
    }
    ls_markup(out, "<figcaption>");
    if (json_object_get(mistake, "output"))
        ls_markup(out, "output %.0f ", ls_json_number(mistake, "output"));
    ls_markup(out, "is ");
    put_answer(out, json_object_get(mistake, "truth"));
    ls_markup(out, ", taken for ");
    put_answer(out, json_object_get(mistake, "predicted"));
    if (json_object_get(mistake, "probability"))
        ls_markup(out, " (%s)", ls_figure_text(ls_json_number(mistake, "probability"), true).text);
    ls_markup(out, "<div class=note>");
    ls_markup_text(out, ls_json_text(mistake, "place"));
    ls_markup(out, "</div></figcaption></figure>\n");
}

void ls_section_mistakes(FILE *out, json_t *summary) {
    const json_t *mistakes = json_object_get(summary, "mistakes");
    if (!json_array_size(mistakes)) return;
    ls_markup(out, "<h2>Worst mistakes</h2>\n<p class=note>The wrong answers with the highest loss "
                   "in the last validation.</p>\n<div class=mistakes>\n");
    for (size_t i = 0; i < json_array_size(mistakes); i++)
        put_mistake(out, json_array_get(mistakes, i));
    ls_markup(out, "</div>\n");
}
