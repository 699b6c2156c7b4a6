/* depthwise.c: fills the ring and runs the lines of depthwise.h. */
#include "kernels/cpu/loops/depthwise.h"

#include "kernels/convert.h"
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"

/* Memory that a later row needs, which is asked for little by little. */
typedef struct {
    const char *next;
    int64_t pixels, bytes, pitch, done, share;
} coming_rows;

/* What one thread has in hand. */
typedef struct {
    const depthwise_plan *plan;
    ls_span channels;
    vec *ring;    /* [row][vector of channels][place] */
    vec *filters; /* [vector of channels][tap], or their gradient */
    int64_t vectors, ring_vectors, vector_pitch;
    int64_t filter_vectors;
    bool streams;
    coming_rows inputs, outputs;
    int64_t image;    /* of the output row in hand */
    ls_span new_rows; /* of all images, that it adds to the ring */
    int row_count;    /* that the output row in hand reaches */
    struct {
        const vec *values;
        int64_t first_tap;
    } rows[MOST_TAPS_ACROSS];
} depthwise_work;

static coming_rows rows_coming(const depthwise_work *work, ls_role role, ls_shape shape,
                               ls_span rows, int64_t shares) {
    int64_t size = LS_SIZEOF(element), bytes = ls_length(work->channels) * size;
    int64_t pixels = ls_max(ls_min(rows.end, shape.n * shape.h) - rows.first, 0) * shape.w;
    if (!pixels) return (coming_rows){0};
    const element *next = elements_from(work->plan->call->arguments[role],
                                        rows.first * shape.w * shape.c + work->channels.first);
    if (bytes == shape.c * size) {
        bytes *= pixels;
        pixels = 1;
    }
    return (coming_rows){(const char *)next, pixels, bytes, shape.c * size,
                         .share = ls_ceil_div(pixels * ls_ceil_div(bytes, 64), shares)};
}

/* Those of the next row of outputs. */
static void foresee_rows(depthwise_work *work, int64_t row) {
    const depthwise_plan *plan = work->plan;
    const ls_kernel_desc *desc = plan->call->desc;
    int64_t stretches = ls_ceil_div(plan->to.w, plan->stretch) * work->vectors;
    int64_t rows = plan->spreads ? 0 : plan->reversed ? 1 : desc->window.stride.h;
    work->inputs = rows_coming(work, plan->reversed ? LS_DY : LS_X, plan->from,
                               (ls_span){work->new_rows.end, work->new_rows.end + rows}, stretches);
    work->outputs = rows_coming(work,
                                desc->kind == LS_CONV ? LS_Y
                                : plan->reversed      ? LS_DX
                                                      : LS_DY,
                                plan->to, (ls_span){row + 1, row + 1 + !work->streams}, stretches);
}

INLINE void fetch_lines(coming_rows *rows, int64_t lines) {
    while (lines > 0 && rows->pixels) {
        int64_t at = rows->done, end = ls_min(at + 64 * lines, rows->bytes);
        for (; at < end; at += 64, lines--)
            fetch_ahead(rows->next, at);
        rows->done = at < rows->bytes ? at : 0;
        if (!rows->done && --rows->pixels) rows->next += rows->pitch;
    }
}

static vec *ring_row(const depthwise_work *work, int64_t row) {
    return work->ring + row % work->plan->rows * work->ring_vectors * work->plan->row;
}

/* A `count` of 0 spreads one value. It too asks for the next rows, or memory would idle meanwhile.
 */
INLINE void stage_plane(vec *to, const element *from, int64_t step, int64_t pixels, int64_t ahead,
                        int count) {
    for (int64_t i = 0; i < pixels; i++, from += step) {
        if (count) fetch_ahead(from, ahead);
        to[i] = count ? load(from, count) : splat(ls_load(from, 0, ELEMENT_DTYPE));
    }
}

/* Puts one vector of channels of the new rows into the ring, or one layer of them. */
static void stage_rows(const depthwise_work *work, int64_t vector) {
    const depthwise_plan *plan = work->plan;
    int64_t c = plan->spreads ? 0 : work->channels.first + vector * LANES, step = plan->from.c;
    int64_t shift = 0; /* from the rows of Y's image to those under this layer */
    int64_t ahead = ls_length(work->new_rows) * plan->from.w * step * LS_SIZEOF(element);
    int count = lanes_below(step, c);
    if (plan->spreads) {
        int64_t under = ls_image_under(plan->call->desc, work->image, vector);
        if (under < 0) return;
        shift = (under - work->image) * plan->from.h;
    }
    for (int64_t row = work->new_rows.first; row < work->new_rows.end; row++)
        for (int phase = 0; phase < plan->planes; phase++) {
            const element *from = elements_from(
                plan->call->arguments[plan->reversed ? LS_DY : LS_X],
                ((row + shift) * plan->from.w + plan->deals[phase].column) * step + c);
            vec *to = ring_row(work, row) + vector * plan->row + plan->deals[phase].place;
            if (plan->spreads)
                stage_plane(to, from, plan->planes, plan->deals[phase].pixels, ahead, 0);
            else if (count == LANES)
                stage_plane(to, from, plan->planes * step, plan->deals[phase].pixels, ahead, LANES);
            else
                stage_plane(to, from, plan->planes * step, plan->deals[phase].pixels, ahead, count);
        }
}

/* Lists the rows that a row of outputs reaches, and those that the ring lacks. */
static void reach_rows(depthwise_work *work, int64_t output_row) {
    const depthwise_plan *plan = work->plan;
    const ls_kernel_desc *desc = plan->call->desc;
    const ls_window *window = &desc->window;
    work->image = output_row / plan->to.h;
    int64_t at = output_row % plan->to.h, top = work->image * plan->from.h, end = 0;
    work->row_count = 0;
    for (int64_t k = 0; k < window->size.h; k++) {
        int64_t tap = plan->reversed ? window->size.h - 1 - k : k;
        int64_t row = plan->reversed
                          ? row_over(desc, at, tap)
                          : at * window->stride.h - window->padding.h + tap * window->dilation.h;
        if (row < 0 || row >= plan->from.h) continue;
        end = top + row + 1;
        for (int64_t layer = 0; layer < ls_depth_of(desc).size; layer++) {
            if (ls_image_under(desc, work->image, layer) < 0) continue;
            work->rows[work->row_count].values = ring_row(work, top + row) + layer * plan->row;
            work->rows[work->row_count++].first_tap =
                (layer * window->size.h + tap) * window->size.w;
        }
    }
    /* Rows that dilation passes over are for later outputs. */
    int64_t first = ls_max(work->new_rows.end, ls_max(end - plan->rows, top));
    work->new_rows = (ls_span){first, ls_max(first, end)};
    foresee_rows(work, output_row);
}

/* Runs `body(length, ...)` with a constant for the length. */
#define FOR_ITS_LENGTH(length, body, ...)     \
    switch (length) {                         \
    case 1: body(1, __VA_ARGS__); break;      \
    case 2: body(2, __VA_ARGS__); break;      \
    case 3: body(3, __VA_ARGS__); break;      \
    case 4: body(4, __VA_ARGS__); break;      \
    case 5: body(5, __VA_ARGS__); break;      \
    case 6: body(6, __VA_ARGS__); break;      \
    default: body(LONGEST_LINE, __VA_ARGS__); \
    }

/* Some pixels of a row of outputs, for one vector of channels. */
typedef struct {
    int phase;
    int64_t vector, column; /* the second, among those of the phase */
    int64_t first, step;    /* elements of the output, or for DW of DY */
    int pixels, count;
} stretch;

/* GCC would otherwise load it again for each product. */
INLINE vec in_register(vec value) {
#if defined(WITH_AVX512) || defined(WITH_AVX2)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* It would also keep each offset from this in a register of its own. */
INLINE vec *as_base(const vec *place) {
    __asm__("" : "+r"(place));
    return (vec *)place;
}

INLINE void filter_line(int length, int pixels, vec *sums, const depthwise_work *work,
                        const tap_line *line, int64_t place, const vec *filter) {
    for (int i = 0; i < work->row_count; i++) {
        const vec *values = as_base(work->rows[i].values + place);
        const vec *taps = as_base(filter + work->rows[i].first_tap + line->tap);
        vec weights[LONGEST_LINE];
        UNROLL for (int k = 0; k < length; k++) {
            weights[k] = taps[k * line->tap_step];
        }
        _Pragma("GCC unroll 20") for (int at = 0; at < pixels + length - 1; at++) {
            vec value = in_register(values[at]);
            UNROLL for (int k = 0; k < length; k++) {
                if (at >= k && at - k < pixels)
                    sums[at - k] = fused(value, weights[k], sums[at - k]);
            }
        }
    }
}

INLINE void filter_stretch(int pixels, const depthwise_work *work, stretch at) {
    const depthwise_plan *plan = work->plan;
    const ls_call *call = plan->call;
    int64_t vectors = work->filter_vectors;
    const vec *filter = work->filters + at.vector * vectors;
    vec sums[LONGEST_STRETCH];
    UNROLL for (int i = 0; i < pixels; i++) {
        sums[i] = filter[vectors - 1];
    }
    for (const tap_line *line = plan->lines + plan->first_line[at.phase];
         line < plan->lines + plan->first_line[at.phase + 1]; line++)
        FOR_ITS_LENGTH(line->length, filter_line, pixels, sums, work, line,
                       at.vector * work->vector_pitch + line->place + at.column, filter)
    element *out = elements_from(call->arguments[plan->reversed ? LS_DX : LS_Y], at.first);
    bool streams = work->streams;
    if (at.pixels == pixels && at.count == LANES) {
        UNROLL for (int i = 0; i < pixels; i++, out += at.step) {
            if (streams)
                stream(out, sums[i]);
            else
                store(out, sums[i], LANES);
        }
        return;
    }
    UNROLL for (int i = 0; i < pixels; i++) {
        if (i < at.pixels) store(out + i * at.step, sums[i], at.count);
    }
}

/* A short line has several sums for each tap, so that products need not wait for each other. */
INLINE void correlate_line(int length, int pixels, const vec *dy, const depthwise_work *work,
                           const tap_line *line, int64_t place, vec *filter) {
    int64_t tap_step = line->tap_step;
    int chains = LANES < 16 && length > 3 ? 1 : length > 2 ? 2 : 4;
    for (int i = 0; i < work->row_count; i++) {
        const vec *values = as_base(work->rows[i].values + place);
        vec *taps = as_base(filter + work->rows[i].first_tap + line->tap);
        vec sums[LONGEST_LINE][4];
        _Pragma("GCC unroll 20") for (int at = 0; at < pixels + length - 1; at++) {
            vec value = in_register(values[at]);
            UNROLL for (int k = 0; k < length; k++) {
                if (at < k || at - k >= pixels) continue;
                vec *sum = &sums[k][(at - k) % chains];
                *sum = at - k < chains ? value * dy[at - k] : fused(value, dy[at - k], *sum);
            }
        }
        UNROLL for (int k = 0; k < length; k++) {
            UNROLL for (int chain = 1; chain < chains; chain++) {
                sums[k][0] += sums[k][chain];
            }
            taps[k * tap_step] += sums[k][0];
        }
    }
}

INLINE void correlate_stretch(int pixels, const depthwise_work *work, stretch at) {
    const depthwise_plan *plan = work->plan;
    const element *from = elements_from(plan->call->arguments[LS_DY], at.first);
    int64_t vectors = work->filter_vectors;
    vec dy[LONGEST_STRETCH], sum = {0}, *filter = work->filters + at.vector * vectors;
    if (at.pixels == pixels && at.count == LANES) {
        UNROLL for (int i = 0; i < pixels; i++, from += at.step) {
            dy[i] = load(from, LANES);
        }
    } else {
        UNROLL for (int i = 0; i < pixels; i++) {
            dy[i] = i < at.pixels ? load(from + i * at.step, at.count) : (vec){0};
        }
    }
    if (plan->call->arguments[LS_DB]) {
        UNROLL for (int i = 0; i < pixels; i++) {
            sum += dy[i];
        }
        filter[vectors - 1] += sum;
    }
    for (const tap_line *line = plan->lines; line < plan->lines + plan->first_line[1]; line++)
        FOR_ITS_LENGTH(line->length, correlate_line, pixels, dy, work, line,
                       at.vector * work->vector_pitch + line->place + at.column, filter)
}

INLINE void take_stretches(int pixels, bool correlates, depthwise_work *work, int64_t row) {
    const depthwise_plan *plan = work->plan;
    const ls_shape *to = &plan->to;
    stretch at = {.step = plan->phases * to->c};
    for (int64_t layer = 0; plan->spreads && layer < work->ring_vectors; layer++)
        stage_rows(work, layer);
    for (; at.vector < work->vectors; at.vector++) {
        int64_t c = work->channels.first + at.vector * LANES;
        at.count = lanes_below(work->channels.end, c);
        if (!plan->spreads) stage_rows(work, at.vector);
        for (at.phase = 0; at.phase < plan->phases; at.phase++)
            for (at.column = 0; at.column < plan->outputs[at.phase]; at.column += pixels) {
                at.pixels = (int)ls_min(pixels, plan->outputs[at.phase] - at.column);
                at.first = (row * to->w + at.phase) * to->c + at.column * at.step + c;
                fetch_lines(&work->inputs, work->inputs.share);
                fetch_lines(&work->outputs, work->outputs.share);
                if (correlates)
                    correlate_stretch(pixels, work, at);
                else
                    filter_stretch(pixels, work, at);
            }
    }
}

static void filter_row(depthwise_work *work, int64_t row) {
    if (work->plan->stretch == USUAL_STRETCH)
        take_stretches(USUAL_STRETCH, false, work, row);
    else
        take_stretches(OTHER_STRETCH, false, work, row);
}

static void correlate_row(depthwise_work *work, int64_t row) {
    if (work->plan->stretch == USUAL_STRETCH)
        take_stretches(USUAL_STRETCH, true, work, row);
    else
        take_stretches(OTHER_STRETCH, true, work, row);
}

static float *piece_of_gradient(const depthwise_plan *plan, int64_t piece) {
    return (float *)plan->call->arguments[LS_WORKSPACE] + piece * gradient_floats(plan->call->desc);
}

/* Takes the channels from `first` in hand, with an empty ring. */
static void take_channels(depthwise_work *work, const depthwise_plan *plan, int part, int64_t first,
                          int64_t end) {
    work->plan = plan;
    work->channels = (ls_span){first, ls_min(first + plan->channels, end)};
    work->vectors = ls_ceil_div(ls_length(work->channels), LANES);
    work->ring = (vec *)(piece_of_gradient(plan, plan->pieces) + part * plan->part_floats);
    work->ring_vectors = plan->spreads ? ls_depth_of(plan->call->desc).size : work->vectors;
    work->vector_pitch = plan->spreads ? 0 : plan->row;
    work->filter_vectors = filter_vectors(plan->call->desc);
    work->filters = work->ring + plan->rows * work->ring_vectors * plan->row;
    work->new_rows = (ls_span){0};
    const void *out = plan->call->arguments[plan->reversed ? LS_DX : LS_Y];
    work->streams = out && !finishes_apart(plan->call->desc) &&
                    plan->outputs[0] % plan->stretch == 0 &&
                    should_stream(out, pixels_of(plan->to), plan->to.c);
    memset(work->ring, 0, (size_t)plan->part_floats * sizeof(float));
}

static void pack_filters(const depthwise_work *work) {
    const ls_call *call = work->plan->call;
    const float *weights = call->arguments[LS_REORDERED], *bias = call->arguments[LS_B];
    int64_t taps = ls_taps(call->desc);
    for (int64_t i = 0; i < work->vectors; i++) {
        int64_t c = work->channels.first + i * LANES;
        int count = lanes_below(work->channels.end, c);
        vec *filter = work->filters + i * (taps + 1);
        transpose((float *)filter, LANES, weights + c * taps, taps, count, taps);
        if (bias && !finishes_apart(call->desc)) filter[taps] = load_floats(bias + c, count);
    }
}

static void depthwise_task(const void *context, int part, int parts) {
    const depthwise_plan *plan = context;
    ls_span rows = ls_share(plan->to.n * plan->to.h, part, parts);
    depthwise_work work;
    for (int64_t c = 0; c < plan->to.c; c += plan->channels) {
        take_channels(&work, plan, part, c, plan->to.c);
        pack_filters(&work);
        for (int64_t row = rows.first; row < rows.end; row++) {
            reach_rows(&work, row);
            filter_row(&work, row);
            if (work.channels.end == plan->to.c && finishes_apart(plan->call->desc))
                finish_in_place(plan->call, (ls_span){row * plan->to.w, (row + 1) * plan->to.w});
        }
    }
}

static void depthwise_grad_weights_task(const void *context, int part, int parts) {
    const depthwise_plan *plan = context;
    piece_share share = share_pieces(plan->pieces, ls_ceil_div(plan->to.c, LANES), part, parts);
    int64_t each = filter_vectors(plan->call->desc),
            end = ls_min(share.outputs.end * LANES, plan->to.c);
    depthwise_work work;
    for (int64_t c = share.outputs.first * LANES; c < end; c += plan->channels) {
        take_channels(&work, plan, part, c, end);
        for (int64_t piece = share.pieces.first; piece < share.pieces.end; piece++) {
            ls_span rows = ls_share(plan->to.n * plan->to.h, piece, plan->pieces);
            work.filters = (vec *)(piece_of_gradient(plan, piece) + c * each);
            memset(work.filters, 0, (size_t)(work.vectors * each) * sizeof(vec));
            for (int64_t row = rows.first; row < rows.end; row++) {
                reach_rows(&work, row);
                correlate_row(&work, row);
            }
        }
    }
}

static void run_depthwise(const ls_call *call) {
    depthwise_plan plan = plan_depthwise(call, call->desc->kind);
    ls_parallel(plan.parts, depthwise_task, &plan);
}

static void run_depthwise_grad_weights(const ls_call *call) {
    depthwise_plan plan = plan_depthwise(call, LS_CONV_GRAD_WEIGHTS);
    ls_parallel(plan.parts, depthwise_grad_weights_task, &plan);
    int64_t taps = ls_taps(call->desc), channels = plan.to.c;
    float *total = piece_of_gradient(&plan, 0), *dw = call->arguments[LS_DW],
          *db = call->arguments[LS_DB];
    for (int piece = 1; piece < plan.pieces; piece++)
        EACH_VECTOR((taps + 1) * ls_round_up(channels, LANES), add_vector, total,
                    piece_of_gradient(&plan, piece));
    for (int64_t c = 0; c < channels; c += LANES, total += (taps + 1) * LANES) {
        int count = lanes_below(channels, c);
        transpose(dw + c * taps, taps, total, LANES, taps, count);
        if (db) store_floats(db + c, load_floats(total + taps * LANES, count), count);
    }
}

static int64_t depthwise_workspace(const ls_call *call, ls_kernel_kind pass) {
    depthwise_plan plan = plan_depthwise(call, pass);
    return 4 * (plan.pieces * gradient_floats(call->desc) + plan.parts * plan.part_floats);
}

static bool suits_depthwise(const ls_kernel_desc *desc) {
    const ls_window *window = &desc->window;
    bool own_filters = desc->conv.groups > 1 && desc->conv.groups == desc->x.c &&
                       desc->x.c == desc->y.c && !ls_takes_volumes(desc);
    bool first_layer = desc->conv.groups == 1 && desc->x.c == 1 && ls_taps(desc) > 1 &&
                       desc->kind != LS_CONV_GRAD && desc->kind != LS_REORDER_FOR_CONV_GRAD;
    return (own_filters || first_layer) && window->stride.w <= MOST_PHASES &&
           ls_max(ls_depth_of(desc).size * window->size.h, window->size.w) <= MOST_TAPS_ACROSS;
}

const ls_conv_method depthwise_method = {
    .suits = suits_depthwise,
    .takes_volumes = true,
    .workspace = depthwise_workspace,
    .forward = run_depthwise,
    .grad = run_depthwise,
    .grad_weights = run_depthwise_grad_weights,
};
