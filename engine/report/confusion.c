/* confusion.c: the report's confusion matrix. */
#include <math.h>

#include "report/sections.h"

enum { MOST_CLASSES_WITH_COUNTS = 24, LONGEST_LEVEL_NAME = 4, MISTAKES_LISTED = 8 };

typedef struct {
    const json_t *rows, *names;
    size_t classes;
} matrix;

static double count_at(const matrix *m, size_t truth, size_t answer) {
    return json_number_value(json_array_get(json_array_get(m->rows, truth), answer));
}

/* Of the class's samples; NaN if it has none. */
static double share_at(const matrix *m, size_t truth, size_t answer) {
    double samples = 0;
    for (size_t any = 0; any < m->classes; any++)
        samples += count_at(m, truth, any);
    return samples > 0 ? count_at(m, truth, answer) / samples : NAN;
}

static void put_name(FILE *out, const matrix *m, size_t number) {
    ls_markup_text(out, json_string_value(json_array_get(m->names, number)));
}

/* The square root keeps rare mistakes visible. */
static void put_cell(FILE *out, const matrix *m, size_t truth, size_t answer) {
    double count = count_at(m, truth, answer);
    if (count <= 0) {
        ls_markup(out, "<td>");
        return;
    }
    double heat = sqrt(share_at(m, truth, answer));
    ls_markup(out, "<td class='%s%s' style='--heat:%.2f' title='",
              truth == answer ? "right" : "wrong", heat > 0.7 ? " hot" : "", heat);
    put_name(out, m, truth);
    ls_markup(out, " taken for ");
    put_name(out, m, answer);
    ls_markup(out, ": %s'>%s", ls_grouped_text(count).text,
              m->classes <= MOST_CLASSES_WITH_COUNTS ? ls_grouped_text(count).text : "");
}

static bool has_long_name(const matrix *m) {
    for (size_t number = 0; number < m->classes; number++)
        if (json_string_length(json_array_get(m->names, number)) > LONGEST_LEVEL_NAME) return true;
    return false;
}

static void put_table(FILE *out, const matrix *m) {
    ls_markup(out, "<div class=scrolls><table class='matrix %s'>\n<tr><th>",
              m->classes > MOST_CLASSES_WITH_COUNTS ? "dense turned"
              : has_long_name(m)                    ? "turned"
                                                    : "");
    for (size_t answer = 0; answer < m->classes; answer++) {
        ls_markup(out, "<th scope=col><span>");
        put_name(out, m, answer);
        ls_markup(out, "</span>");
    }
    ls_markup(out, "<th class=recall>recall\n");
    for (size_t truth = 0; truth < m->classes; truth++) {
        ls_markup(out, "<tr><th scope=row>");
        put_name(out, m, truth);
        for (size_t answer = 0; answer < m->classes; answer++)
            put_cell(out, m, truth, answer);
        ls_markup(out, "<td class=recall>%s\n",
                  ls_figure_text(share_at(m, truth, truth), true).text);
    }
    ls_markup(out, "</table></div>\n");
}

typedef struct {
    size_t cell;
    double count;
} mistake;

/* The commonest after `previous`, with equal counts in the order of the cells. */
static mistake next_mistake(const matrix *m, mistake previous) {
    mistake best = {0};
    for (size_t cell = 0; cell < m->classes * m->classes; cell++) {
        size_t truth = cell / m->classes, answer = cell % m->classes;
        double count = truth == answer ? 0 : count_at(m, truth, answer);
        bool later = count < previous.count || (count == previous.count && cell > previous.cell);
        if (later && count > best.count) best = (mistake){cell, count};
    }
    return best;
}

static void put_mistakes(FILE *out, const matrix *m) {
    mistake found = next_mistake(m, (mistake){.count = INFINITY});
    if (found.count <= 0) return;
    ls_markup(out, "<table class=plain><caption>Commonest mistakes</caption>\n"
                   "<tr><th>class<th>taken for<th class=number>samples\n");
    for (int i = 0; i < MISTAKES_LISTED && found.count > 0; i++, found = next_mistake(m, found)) {
        ls_markup(out, "<tr><td>");
        put_name(out, m, found.cell / m->classes);
        ls_markup(out, "<td>");
        put_name(out, m, found.cell % m->classes);
        ls_markup(out, "<td class=number>%s\n", ls_grouped_text(found.count).text);
    }
    ls_markup(out, "</table>\n");
}

void ls_section_confusion(FILE *out, json_t *summary) {
    matrix m = {json_object_get(summary, "confusion"), json_object_get(summary, "classes"), 0};
    m.classes = json_array_size(m.rows);
    if (!m.classes) return;
    ls_markup(out,
              "<h2>Confusion matrix</h2>\n<p class=note>Validation after step %s. Rows are true "
              "classes, and columns the model's answers.</p>\n<div class=beside>\n",
              ls_grouped_text(ls_json_number(summary, "steps")).text);
    put_table(out, &m);
    put_mistakes(out, &m);
    ls_markup(out, "</div>\n");
}
