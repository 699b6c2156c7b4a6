/* depthwise_plan.c: the ring, the lines, and how many channels are taken at once. */
#include "kernels/cpu/loops/depthwise.h"

#define RING_BYTES ((LANES == 16 ? 384 : 160) * LS_KIB) /* with its weights */

static void add_tap(depthwise_plan *plan, int phase, int64_t tap, int64_t place) {
    int *end = &plan->first_line[phase + 1];
    tap_line *line = plan->lines + ls_max(*end - 1, 0);
    if (*end > plan->first_line[phase] && line->length < LONGEST_LINE &&
        place == line->place + line->length &&
        (line->length == 1 || tap == line->tap + line->length * line->tap_step)) {
        if (line->length++ == 1) line->tap_step = tap - line->tap;
    } else {
        plan->lines[(*end)++] = (tap_line){place, tap, 0, 1};
    }
}

static void list_lines(depthwise_plan *plan) {
    const ls_window *window = &plan->call->desc->window;
    int64_t stride = window->stride.w, size = window->size.w, dilation = window->dilation.w;
    for (int phase = 0; phase < stride; phase++) {
        if (plan->reversed) plan->first_line[phase + 1] = plan->first_line[phase];
        for (int64_t k = 0; k < size; k++) {
            int64_t back = phase + window->padding.w - (size - 1 - k) * dilation;
            if (plan->reversed && back % stride == 0)
                add_tap(plan, phase, size - 1 - k, back / stride + plan->padding);
            else if (!plan->reversed && k * dilation % stride == phase)
                add_tap(plan, 0, k, phase * plan->plane + k * dilation / stride);
        }
    }
}

/* They leave half of the workspace to the parts. */
static int depthwise_pieces(const ls_call *call) {
    enum { FEWEST_PIXELS = 768 }; /* for a gradient to cost little beside them */
    const ls_shape *y = &call->desc->y;
    int64_t worth = ls_min(pixels_of(*y) / FEWEST_PIXELS, 8 * ls_elements(*y) / LS_LEAST_SHARED);
    return ls_pieces(ls_min(worth, call->workspace_limit / 8 / gradient_floats(call->desc)));
}

static void lay_out_ring(depthwise_plan *plan) {
    const ls_window *window = &plan->call->desc->window;
    int64_t stride = window->stride.w, reach = (window->size.w - 1) * window->dilation.w;
    plan->planes = plan->reversed ? 1 : (int)stride;
    plan->phases = plan->reversed ? (int)stride : 1;
    plan->padding = plan->reversed ? ls_ceil_div(ls_max(reach - window->padding.w, 0), stride)
                                   : window->padding.w;
    for (int phase = 0; phase < plan->phases; phase++)
        plan->outputs[phase] = ls_length(ls_share(plan->to.w, phase, plan->phases));
    int64_t outputs = plan->outputs[0];
    bool usual = ls_round_up(outputs, USUAL_STRETCH) < ls_round_up(outputs, OTHER_STRETCH);
    plan->stretch = usual ? USUAL_STRETCH : OTHER_STRETCH;
    int64_t last =
        plan->reversed ? plan->padding + ls_ceil_div(window->padding.w, stride) : reach / stride;
    plan->plane = ls_round_up(outputs, plan->stretch) + last;
    plan->row = plan->planes * plan->plane | 1; /* to spread over the cache */
    for (int phase = 0; phase < plan->planes; phase++) {
        ls_span places =
            outputs_inside(phase - plan->padding, plan->planes, plan->from.w, plan->plane);
        if (places.first >= places.end) continue;
        plan->deals[phase].column = places.first * plan->planes + phase - plan->padding;
        plan->deals[phase].pixels = ls_length(places);
        plan->deals[phase].place = phase * plan->plane + places.first;
    }
    int64_t height = (window->size.h - 1) * window->dilation.h;
    plan->rows = ls_min(height / (plan->reversed ? window->stride.h : 1) + 1, plan->from.h);
}

depthwise_plan plan_depthwise(const ls_call *call, ls_kernel_kind pass) {
    const ls_kernel_desc *desc = call->desc;
    bool reversed = pass == LS_CONV_GRAD;
    depthwise_plan plan = {call, reversed, desc->conv.groups == 1,
                           .from = reversed ? desc->y : desc->x,
                           .to = reversed ? desc->x : desc->y};
    lay_out_ring(&plan);
    list_lines(&plan);
    plan.parts = ls_parts(call->threads, 4 * ls_elements(desc->y));
    if (pass == LS_CONV_GRAD_WEIGHTS) plan.pieces = depthwise_pieces(call);

    int64_t ring = ls_times(plan.rows, plan.row); /* vectors, as are the next two */
    int64_t shared = plan.spreads * ring * ls_depth_of(desc).size;
    int64_t each = !plan.spreads * ring + filter_vectors(desc);
    int64_t room = (call->workspace_limit - gradient_floats(desc) * plan.pieces * 4) / plan.parts;
    int64_t most = ls_max(
        ls_min(RING_BYTES / LS_SIZEOF(vec), (room - 64) / LS_SIZEOF(vec) - shared) / each, 1);
    int64_t vectors = ls_ceil_div(desc->y.c, LANES);
    plan.channels = ls_ceil_div(vectors, ls_ceil_div(vectors, most)) * LANES;
    plan.part_floats = whole_lines(ls_times(each, plan.channels) + shared * LANES);
    return plan;
}
