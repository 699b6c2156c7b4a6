/* resources.c: the report's account of memory, time and ranks. */
#include <math.h>

#include "base/arithmetic.h"
#include "report/sections.h"

enum { COLOURS = 8 }; /* c0, c1, ... in page.css */

static ls_phrase size_text(double bytes) {
    return bytes > 0 && bytes < 0x1p62 ? ls_bytes_text((int64_t)bytes) : ls_phrase_of("&ndash;");
}

/* A key of summary.json, as words. */
static void put_key(FILE *out, const char *key) {
    for (; *key; key++)
        ls_markup_text(out, *key == '_' ? " " : (char[]){*key, 0});
}

/* ---- Memory ---- */

static double highest_peak(const json_t *summary, const char *side) {
    double peak = 0;
    size_t i;
    const json_t *rank;
    json_array_foreach(json_object_get(summary, "ranks"), i, rank) {
        peak = fmax(peak, ls_json_number(rank, ls_phrase_of("peak_%s_bytes", side).text));
    }
    return peak;
}

static void put_mark(FILE *out, const char *name, double share) {
    if (share > 0 && share <= 1)
        ls_markup(out, "<b class=%s style='left:%.2f%%'>%s</b>", name, 100 * share, name);
}

static void put_side(FILE *out, const json_t *summary, const char *side, const char *title) {
    const json_t *plan = json_object_get(summary, "plan");
    json_t *parts = json_object_get(plan, ls_phrase_of("%s_parts", side).text), *part;
    double planned = ls_json_number(plan, ls_phrase_of("%s_bytes", side).text);
    double cap = ls_json_number(plan, ls_phrase_of("%s_cap", side).text);
    double peak = highest_peak(summary, side);
    if (planned <= 0) return;
    /* A cap far above the plan would leave nothing of it to see. */
    double whole = fmax(fmax(planned, peak), cap < 3 * planned ? cap : 0);
    ls_markup(out,
              "<figure><figcaption><b>%s</b> <span>%s planned</span> <span>%s at the peak</span> "
              "<span>%s allowed</span></figcaption>\n<div class=stack>",
              title, size_text(planned).text, size_text(peak).text, size_text(cap).text);
    const char *name;
    int colour = 0;
    json_object_foreach(parts, name, part) {
        ls_markup(out, "<i class=c%d style='width:%.2f%%' title='", colour++ % COLOURS,
                  100 * json_number_value(part) / whole);
        put_key(out, name);
        ls_markup(out, "'></i>");
    }
    put_mark(out, "peak", peak / whole);
    put_mark(out, "cap", cap / whole);
    ls_markup(out, "</div>\n<ul class=key>");
    colour = 0;
    json_object_foreach(parts, name, part) {
        int own = colour++ % COLOURS;
        if (json_number_value(part) <= 0) continue;
        ls_markup(out, "<li><i class=c%d></i>", own);
        put_key(out, name);
        ls_markup(out, " <span>%s</span>", size_text(json_number_value(part)).text);
    }
    ls_markup(out, "</ul></figure>\n");
}

void ls_section_memory(FILE *out, json_t *summary) {
    const json_t *plan = json_object_get(summary, "plan"), *sacrifice;
    if (!plan) return;
    ls_markup(out, "<h2>Memory plan</h2>\n<p class=note>Of the fullest rank.</p>\n");
    put_side(out, summary, "device", "GPU");
    put_side(out, summary, "host", "Host");
    size_t i;
    json_array_foreach(json_object_get(plan, "given_up"), i, sacrifice) {
        ls_markup(out, "<p>To save memory, ");
        ls_markup_text(out, json_string_value(sacrifice));
        ls_markup(out, ".</p>\n");
    }
}

/* ---- Time ---- */

/* The key with the most seconds, or NULL if there is none left. */
static const char *longest(json_t *seconds) {
    const char *name, *best = NULL;
    json_t *value;
    json_object_foreach(seconds, name, value) {
        if (!best || json_number_value(value) > ls_json_number(seconds, best)) best = name;
    }
    return best;
}

static void put_bars(FILE *out, const char *title, json_t *seconds) {
    double total = 0;
    const char *name;
    json_t *value;
    json_object_foreach(seconds, name, value) {
        total += json_number_value(value);
    }
    if (total <= 0) return;
    ls_markup(out, "<table class='plain bars'><caption>%s</caption>\n", title);
    json_t *left = json_copy(seconds);
    while ((name = longest(left))) {
        double spent = ls_json_number(left, name);
        ls_markup(out, "<tr><td>");
        put_key(out, name);
        ls_markup(out,
                  "<td><i class=c0 style='width:%.1f%%'></i><td class=number>%.2f s"
                  "<td class=number>%s\n",
                  100 * spent / total, spent, ls_figure_text(spent / total, true).text);
        json_object_del(left, name);
    }
    json_decref(left);
    ls_markup(out, "</table>\n");
}

void ls_section_time(FILE *out, json_t *summary) {
    json_t *activities = json_object_get(summary, "seconds");
    json_t *kernels = json_object_get(summary, "kernel_seconds");
    if (!activities) return;
    ls_markup(out,
              "<h2>Where time went</h2>\n<p class=note>On rank 0, since the run was last "
              "started.%s</p>\n<div class=columns>\n",
              json_object_size(kernels) ? "" : " <code>profile=true</code> times each kernel.");
    put_bars(out, "Activities", activities);
    put_bars(out, "Kernels", kernels);
    ls_markup(out, "</div>\n");
}

/* ---- Ranks ---- */

void ls_section_ranks(FILE *out, json_t *summary) {
    static const char *const sizes[] = {"bytes_read", "peak_host_bytes", "peak_device_bytes"};
    const json_t *ranks = json_object_get(summary, "ranks"), *rank;
    if (!json_array_size(ranks)) return;
    ls_markup(out, "<h2>Ranks</h2>\n<div class=scrolls><table class=plain>\n<tr><th>rank<th>host"
                   "<th>device<th class=number>samples<th class=number>read"
                   "<th class=number>host peak<th class=number>GPU peak\n");
    size_t number;
    json_array_foreach(ranks, number, rank) {
        ls_markup(out, "<tr><td>%zu<td>", number);
        ls_markup_text(out, ls_json_text(rank, "host"));
        ls_markup(out, "<td>");
        ls_markup_text(out, ls_json_text(rank, "device"));
        ls_markup(out, "<td class=number>%s",
                  ls_grouped_text(ls_json_number(rank, "samples")).text);
        for (int i = 0; i < LS_COUNT(sizes); i++)
            ls_markup(out, "<td class=number>%s", size_text(ls_json_number(rank, sizes[i])).text);
        ls_markup(out, "\n");
    }
    ls_markup(out, "</table></div>\n");
}
