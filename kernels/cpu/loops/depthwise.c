/* depthwise.c: convolutions with a filter of its own for each channel.
 *
 * The few rows that the windows reach are kept in a ring, as floats, with their padding, and dealt
 * into a plane for each phase of the stride. A row of a filter is then a few *lines*: taps that
 * meet adjacent places. So each value that is loaded serves all of a line's taps, and no loop has
 * edges. DX is such a filter of DY for each phase, with the taps that reach it in reverse.
 */
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/cpu/loops/window.h"

#define RING_BYTES ((LANES == 16 ? 384 : 160) * LS_KIB) /* with its weights */

enum { MOST_TAPS_ACROSS = 32, MOST_PHASES = 4, LONGEST_LINE = 7 };
enum { USUAL_STRETCH = 8, OTHER_STRETCH = LANES == 16 ? 14 : 7, LONGEST_STRETCH = 14 };

typedef struct {
    int64_t place;         /* in a row of the ring */
    int64_t tap, tap_step; /* across */
    int length;
} tap_line;

typedef struct {
    const ls_call *call;
    bool reversed;     /* for DX */
    ls_shape from, to; /* for DW, X and DY */
    int planes, phases;
    int64_t padding;                 /* before a row in the ring */
    int64_t plane, row, rows;        /* vectors in each, and rows in the ring */
    int stretch;                     /* the pixels that are held in registers */
    tap_line lines[MOST_TAPS_ACROSS];
    int first_line[MOST_PHASES + 1]; /* of each phase */
    int64_t channels;                /* that are taken at once, in whole vectors */
    int64_t part_floats;
    int parts, pieces; /* the second, of DW */
} depthwise_plan;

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

/* Of each vector of channels: one for each tap, and one for the bias. */
static int64_t filter_vectors(const ls_kernel_desc *desc) {
    return ls_taps(desc) + 1;
}

static int64_t gradient_floats(const ls_kernel_desc *desc) {
    return whole_lines(filter_vectors(desc) * ls_round_up(desc->x.c, LANES));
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
    plan->padding =
        plan->reversed ? ls_ceil_div(ls_max(reach - window->padding.w, 0), stride) : window->padding.w;
    int64_t outputs = ls_ceil_div(plan->to.w, plan->phases);
    bool usual = ls_round_up(outputs, USUAL_STRETCH) < ls_round_up(outputs, OTHER_STRETCH);
    plan->stretch = usual ? USUAL_STRETCH : OTHER_STRETCH;
    int64_t last = plan->reversed ? plan->padding + ls_ceil_div(window->padding.w, stride) : reach / stride;
    plan->plane = ls_round_up(outputs, plan->stretch) + last;
    plan->row = plan->planes * plan->plane | 1; /* to spread over the cache */
    int64_t height = (window->size.h - 1) * window->dilation.h;
    plan->rows = ls_min(height / (plan->reversed ? window->stride.h : 1) + 1, plan->from.h);
}

static depthwise_plan plan_depthwise(const ls_call *call, ls_kernel_kind pass) {
    const ls_kernel_desc *desc = call->desc;
    bool reversed = pass == LS_CONV_GRAD;
    depthwise_plan plan = {call, reversed, .from = reversed ? desc->y : desc->x,
                           .to = reversed ? desc->x : desc->y};
    lay_out_ring(&plan);
    list_lines(&plan);
    plan.parts = ls_parts(call->threads, 4 * ls_elements(desc->y));
    if (pass == LS_CONV_GRAD_WEIGHTS) plan.pieces = depthwise_pieces(call);

    int64_t each = ls_times(plan.rows, plan.row) + filter_vectors(desc);
    int64_t room = (call->workspace_limit - 4 * plan.pieces * gradient_floats(desc)) / plan.parts;
    int64_t most = ls_max(ls_min(RING_BYTES, room - 64) / LS_SIZEOF(vec) / each, 1);
    int64_t vectors = ls_ceil_div(desc->x.c, LANES);
    plan.channels = ls_ceil_div(vectors, ls_ceil_div(vectors, most)) * LANES;
    plan.part_floats = whole_lines(ls_times(each, plan.channels));
    return plan;
}

/* What one thread has in hand. */
typedef struct {
    const depthwise_plan *plan;
    ls_span channels;
    vec *ring;    /* [row][vector of channels][place] */
    vec *filters; /* [vector of channels][tap], or their gradient */
    int64_t vectors;
    int64_t next_row; /* of all images, that the ring has not had */
    int row_count;    /* that the output row in hand reaches */
    struct {
        const vec *values;
        int64_t first_tap;
    } rows[MOST_TAPS_ACROSS];
} depthwise_work;

INLINE void stage_channels(vec *to, int64_t pitch, const element *from, int64_t c, int count) {
    to[c / LANES * pitch] = load(from + c, count);
}

static void stage_row(const depthwise_work *work, int64_t row) {
    const depthwise_plan *plan = work->plan;
    int64_t step = plan->from.c, pitch = plan->row, width = ls_length(work->channels);
    int64_t plane = plan->padding % plan->planes, place = plan->padding / plan->planes;
    const element *from = elements_from(plan->call->arguments[plan->reversed ? LS_DY : LS_X],
                                        row * plan->from.w * step + work->channels.first);
    vec *to = work->ring + row % plan->rows * work->vectors * pitch;
    for (int64_t w = 0; w < plan->from.w && place < plan->plane; w++, from += step) {
        EACH_VECTOR(width, stage_channels, to + plane * plan->plane + place, pitch, from);
        if (++plane < plan->planes) continue;
        plane = 0;
        place++;
    }
}

/* Brings the rows that a row of outputs reaches into the ring, and lists them. */
static void reach_rows(depthwise_work *work, int64_t output_row) {
    const depthwise_plan *plan = work->plan;
    const ls_kernel_desc *desc = plan->call->desc;
    const ls_window *window = &desc->window;
    int64_t at = output_row % plan->to.h, top = output_row / plan->to.h * plan->from.h;
    work->row_count = 0;
    for (int64_t k = 0; k < window->size.h; k++) {
        int64_t tap = plan->reversed ? window->size.h - 1 - k : k;
        int64_t row = plan->reversed ? row_over(desc, at, tap)
                                     : at * window->stride.h - window->padding.h + tap * window->dilation.h;
        if (row < 0 || row >= plan->from.h) continue;
        row += top;
        /* Rows that dilation passes over are for later outputs. */
        work->next_row = ls_max(work->next_row, ls_max(row - plan->rows + 1, top));
        for (; work->next_row <= row; work->next_row++)
            stage_row(work, work->next_row);
        work->rows[work->row_count].values = work->ring + row % plan->rows * work->vectors * plan->row;
        work->rows[work->row_count++].first_tap = tap * window->size.w;
    }
}

/* Runs `body(length, ...)` with a constant for the length. */
#define FOR_ITS_LENGTH(length, body, ...)        \
    switch (length) {                            \
    case 1: body(1, __VA_ARGS__); break;         \
    case 2: body(2, __VA_ARGS__); break;         \
    case 3: body(3, __VA_ARGS__); break;         \
    case 4: body(4, __VA_ARGS__); break;         \
    case 5: body(5, __VA_ARGS__); break;         \
    case 6: body(6, __VA_ARGS__); break;         \
    default: body(LONGEST_LINE, __VA_ARGS__);    \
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

INLINE void filter_line(int length, int pixels, vec *sums, const depthwise_work *work,
                        const tap_line *line, int64_t place, const vec *filter) {
    for (int i = 0; i < work->row_count; i++) {
        const vec *values = work->rows[i].values + place;
        vec weights[LONGEST_LINE];
        UNROLL for (int k = 0; k < length; k++) {
            weights[k] = filter[work->rows[i].first_tap + line->tap + k * line->tap_step];
        }
        _Pragma("GCC unroll 20") for (int at = 0; at < pixels + length - 1; at++) {
            vec value = in_register(values[at]);
            UNROLL for (int k = 0; k < length; k++) {
                if (at >= k && at - k < pixels) sums[at - k] = fused(value, weights[k], sums[at - k]);
            }
        }
    }
}

INLINE void filter_stretch(int pixels, const depthwise_work *work, stretch at) {
    const depthwise_plan *plan = work->plan;
    const ls_call *call = plan->call;
    int64_t vectors = filter_vectors(call->desc);
    const vec *filter = work->filters + at.vector * vectors;
    vec sums[LONGEST_STRETCH];
    UNROLL for (int i = 0; i < pixels; i++) {
        sums[i] = filter[vectors - 1];
    }
    for (const tap_line *line = plan->lines + plan->first_line[at.phase];
         line < plan->lines + plan->first_line[at.phase + 1]; line++)
        FOR_ITS_LENGTH(line->length, filter_line, pixels, sums, work, line,
                       at.vector * plan->row + line->place + at.column, filter)
    element *out = elements_from(call->arguments[plan->reversed ? LS_DX : LS_Y], at.first);
    UNROLL for (int i = 0; i < pixels; i++) {
        if (i < at.pixels) store(out + i * at.step, sums[i], at.count);
    }
}

/* A short line has several sums for each tap, so that products need not wait for each other. */
INLINE void correlate_line(int length, int pixels, const vec *dy, const depthwise_work *work,
                           const tap_line *line, int64_t place, vec *filter) {
    int chains = LANES < 16 && length > 3 ? 1 : length > 2 ? 2 : 4;
    for (int i = 0; i < work->row_count; i++) {
        const vec *values = work->rows[i].values + place;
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
            filter[work->rows[i].first_tap + line->tap + k * line->tap_step] += sums[k][0];
        }
    }
}

INLINE void correlate_stretch(int pixels, const depthwise_work *work, stretch at) {
    const depthwise_plan *plan = work->plan;
    const element *from = elements_from(plan->call->arguments[LS_DY], at.first);
    int64_t vectors = filter_vectors(plan->call->desc);
    vec dy[LONGEST_STRETCH], sum = {0}, *filter = work->filters + at.vector * vectors;
    UNROLL for (int i = 0; i < pixels; i++) {
        dy[i] = i < at.pixels ? load(from + i * at.step, at.count) : (vec){0};
    }
    if (plan->call->arguments[LS_DB]) {
        UNROLL for (int i = 0; i < pixels; i++) {
            sum += dy[i];
        }
        filter[vectors - 1] += sum;
    }
    for (const tap_line *line = plan->lines; line < plan->lines + plan->first_line[1]; line++)
        FOR_ITS_LENGTH(line->length, correlate_line, pixels, dy, work, line,
                       at.vector * plan->row + line->place + at.column, filter)
}

/* The lines of memory that later rows need, which each stretch asks for some of. */
typedef struct {
    const char *next;
    int64_t pixels, bytes, pitch, done, share;
} coming_rows;

static coming_rows rows_coming(const depthwise_work *work, ls_role role, ls_shape shape, int64_t first,
                               int64_t rows, int64_t stretches) {
    int64_t size = LS_SIZEOF(element), bytes = ls_length(work->channels) * size;
    int64_t pixels = ls_max(ls_min(rows, shape.n * shape.h - first), 0) * shape.w;
    const element *next = elements_from(work->plan->call->arguments[role],
                                        (pixels > 0) * first * shape.w * shape.c + work->channels.first);
    if (bytes == shape.c * size) {
        bytes *= pixels;
        pixels = pixels > 0;
    }
    return (coming_rows){(const char *)next, pixels, bytes, shape.c * size, 0,
                         ls_ceil_div(pixels * ls_ceil_div(bytes, 64), stretches)};
}

INLINE void fetch_share(coming_rows *rows) {
    for (int64_t left = rows->share; left > 0 && rows->pixels; left--) {
        fetch_ahead(rows->next, rows->done);
        if ((rows->done += 64) < rows->bytes) continue;
        rows->done = 0;
        if (--rows->pixels) rows->next += rows->pitch;
    }
}

INLINE void take_stretches(int pixels, bool correlates, const depthwise_work *work, int64_t row) {
    const depthwise_plan *plan = work->plan;
    const ls_shape *to = &plan->to;
    int64_t stretches = ls_ceil_div(to->w, pixels) * work->vectors;
    coming_rows inputs = rows_coming(work, plan->reversed ? LS_DY : LS_X, plan->from, work->next_row,
                                     plan->reversed ? 1 : plan->call->desc->window.stride.h, stretches);
    coming_rows outputs = rows_coming(work, correlates ? LS_DY : plan->reversed ? LS_DX : LS_Y, *to,
                                      row + 1, 1, stretches);
    stretch at = {.step = plan->phases * to->c};
    for (; at.column * plan->phases < to->w; at.column += pixels)
        for (at.phase = 0; at.phase < plan->phases; at.phase++) {
            int64_t left = at.column * plan->phases + at.phase;
            at.pixels = (int)ls_min(pixels, ls_ceil_div(ls_max(to->w - left, 0), plan->phases));
            for (at.vector = 0; at.pixels && at.vector < work->vectors; at.vector++) {
                int64_t c = work->channels.first + at.vector * LANES;
                at.first = (row * to->w + left) * to->c + c;
                at.count = lanes_below(work->channels.end, c);
                fetch_share(&inputs);
                fetch_share(&outputs);
                if (correlates)
                    correlate_stretch(pixels, work, at);
                else
                    filter_stretch(pixels, work, at);
            }
        }
}

static void filter_row(const depthwise_work *work, int64_t row) {
    if (work->plan->stretch == USUAL_STRETCH)
        take_stretches(USUAL_STRETCH, false, work, row);
    else
        take_stretches(OTHER_STRETCH, false, work, row);
}

static void correlate_row(const depthwise_work *work, int64_t row) {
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
    work->filters = work->ring + plan->rows * work->vectors * plan->row;
    work->next_row = 0;
    memset(work->ring, 0, (size_t)plan->part_floats * sizeof(float));
}

/* Inference adds the bias later, with all else that it does to the sums. */
static bool finishes_apart(const ls_kernel_desc *desc) {
    return ls_has_role(desc, LS_RESIDUAL) || desc->activation != LS_IDENTITY;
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
    int64_t each = filter_vectors(plan->call->desc), end = ls_min(share.outputs.end * LANES, plan->to.c);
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
    float *total = piece_of_gradient(&plan, 0), *dw = call->arguments[LS_DW], *db = call->arguments[LS_DB];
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
    return desc->conv.groups > 1 && desc->conv.groups == desc->x.c &&
           desc->conv.groups == desc->y.c && window->stride.w <= MOST_PHASES &&
           ls_max(window->size.h, window->size.w) <= MOST_TAPS_ACROSS;
}

const ls_conv_method depthwise_method = {
    .suits = suits_depthwise,
    .workspace = depthwise_workspace,
    .forward = run_depthwise,
    .grad = run_depthwise,
    .grad_weights = run_depthwise_grad_weights,
};
