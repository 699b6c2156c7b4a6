#include "report/chart.h"

#include <math.h>

#include "base/arithmetic.h"
#include "report/html.h"

enum { WIDTH = 480, HEIGHT = 250, LEFT = 56, RIGHT = 460, TOP = 10, BOTTOM = 212 };
enum { MOST_INTERVALS = 5, MOST_DOTS = 40 };

typedef struct {
    double least, most, tick;
} axis;

/* Ticks are 1, 2 or 5 times a power of ten. */
static double tick_for(double span) {
    double rough = span / MOST_INTERVALS, power = pow(10, floor(log10(rough)));
    return power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
}

static axis value_axis(const ls_chart *chart, const ls_history *history) {
    double least = chart->is_share ? 1 : 0, most = 0;
    for (int i = 0; i < LS_COUNT(chart->lines) && chart->lines[i].name; i++) {
        const ls_curve *curve = &history->curves[chart->lines[i].curve];
        for (int k = 0; k < curve->count; k++) {
            least = fmin(least, curve->points[k].value);
            most = fmax(most, curve->points[k].value);
        }
    }
    if (chart->is_share) least = fmax(0, fmin(least, most - 0.04));
    if (most <= least) most = least + 1;
    double tick = tick_for(most - least);
    return (axis){floor(least / tick) * tick, ceil(most / tick - 1e-9) * tick, tick};
}

static double place(axis along, double value, double first, double last) {
    return first + (last - first) * (value - along.least) / (along.most - along.least);
}

/* Whether there is a tick of this number, and its value. */
static bool find_tick(double *value, axis along, int number) {
    *value = along.least + number * along.tick;
    return number <= 2 * MOST_INTERVALS && *value <= along.most + 1e-6 * along.tick;
}

static void draw_axes(FILE *out, axis x, axis y, bool is_share) {
    double value;
    for (int i = 0; find_tick(&value, y, i); i++) {
        double at = place(y, value, BOTTOM, TOP);
        ls_markup(out,
                  "<path class=grid d='M%d %.1fH%d'/><text x=%d y=%.1f text-anchor=end>%s</text>\n",
                  LEFT, at, RIGHT, LEFT - 8, at + 4,
                  is_share ? ls_phrase_of("%.4g%%", 100 * value).text
                           : ls_figure_text(value, false).text);
    }
    for (int i = 0; find_tick(&value, x, i); i++)
        ls_markup(out, "<text x=%.1f y=%d text-anchor=middle>%s</text>\n",
                  place(x, value, LEFT, RIGHT), BOTTOM + 18, ls_grouped_text(value).text);
    ls_markup(out, "<text x=%d y=%d text-anchor=middle>step</text>\n", (LEFT + RIGHT) / 2,
              HEIGHT - 3);
}

static void draw_curve(FILE *out, const ls_curve *curve, axis x, axis y, bool is_share) {
    const ls_point *end = curve->points + curve->count;
    ls_markup(out, "<polyline points='");
    for (const ls_point *point = curve->points; point < end; point++)
        ls_markup(out, "%.1f,%.1f ", place(x, point->step, LEFT, RIGHT),
                  place(y, point->value, BOTTOM, TOP));
    ls_markup(out, "'/>\n");
    for (const ls_point *point = curve->points; curve->count <= MOST_DOTS && point < end; point++)
        ls_markup(out, "<circle cx=%.1f cy=%.1f r=3><title>step %s: %s</title></circle>\n",
                  place(x, point->step, LEFT, RIGHT), place(y, point->value, BOTTOM, TOP),
                  ls_grouped_text(point->step).text, ls_figure_text(point->value, is_share).text);
}

void ls_chart_draw(FILE *out, const ls_chart *chart, const ls_history *history) {
    int shown[LS_COUNT(chart->lines)], count = 0;
    for (int i = 0; i < LS_COUNT(chart->lines) && chart->lines[i].name; i++)
        if (history->curves[chart->lines[i].curve].count) shown[count++] = i;
    if (!count) return;

    ls_markup(out, "<figure><figcaption><b>%s</b>", chart->title);
    for (int i = 0; i < count; i++)
        ls_markup(out, " <span><i class=%s></i>%s</span>", chart->lines[shown[i]].style,
                  chart->lines[shown[i]].name);
    ls_markup(out, "</figcaption>\n<svg viewBox='0 0 %d %d' role=img aria-label='%s'>\n", WIDTH,
              HEIGHT, chart->title);
    double steps = fmax(1, history->steps);
    axis x = {0, steps, fmax(1, tick_for(steps))}, y = value_axis(chart, history);
    draw_axes(out, x, y, chart->is_share);
    for (int i = 0; i < count; i++) {
        ls_markup(out, "<g class=%s>", chart->lines[shown[i]].style);
        draw_curve(out, &history->curves[chart->lines[shown[i]].curve], x, y, chart->is_share);
        ls_markup(out, "</g>\n");
    }
    ls_markup(out, "</svg></figure>\n");
}
