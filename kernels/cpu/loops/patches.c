#include "kernels/cpu/loops/patches.h"

#include "kernels/cpu/loops/window.h"

patch_layout forward_patches(const ls_kernel_desc *desc) {
    const ls_window *w = &desc->window;
    const ls_shape *x = &desc->x, *y = &desc->y;
    ls_depth d = ls_depth_of(desc);
    return (patch_layout){
        .axes = {{d.x, d.y, d.size, d.stride, d.dilation, d.padding, 0, 1, d.y},
                 {x->h, y->h, w->size.h, w->stride.h, w->dilation.h, w->padding.h, 0, 1, y->h},
                 {x->w, y->w, w->size.w, w->stride.w, w->dilation.w, w->padding.w, 0, 1, y->w}},
        .samples = x->n / d.x,
        .channels = desc->conv.channels / desc->conv.groups,
        .pitch = x->c};
}

static bool changes_nothing(const patch_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && !axis->padding && axis->spacing == 1 &&
           axis->inputs == axis->outputs && axis->outputs == axis->size;
}

static bool reads_one_more(const patch_layout *layout) {
    return layout->in_words && layout->run % WORD_VALUES;
}

static bool may_copy(const patch_layout *layout) {
    return layout->run_taps > 1 || reads_one_more(layout);
}

void find_runs(patch_layout *layout, bool in_words) {
    enum { LONG_RUN = 32 }; /* too long to gain by joining others */
    patch_axis *axes = layout->axes, *across = &axes[ACROSS];
    bool joins = across->dilation == 1 && layout->channels == layout->pitch &&
                 layout->channels < LONG_RUN && across->taps;
    layout->in_words = in_words;
    layout->run_taps = joins ? across->taps : 1;
    layout->run = layout->run_taps * layout->channels;
    layout->runs = axes[DEPTH].taps * axes[DOWN].taps * across->taps / layout->run_taps;
    layout->pixels = layout->samples * axes[DEPTH].outputs * axes[DOWN].outputs * across->outputs;

    /* The pixels of a linear layer are one long row, unless a sample could then see the next. */
    for (int axis = 0; axis < AXES; axis++)
        if (!changes_nothing(&axes[axis]) || reads_one_more(layout)) return;
    layout->is_one_row = true;
    layout->samples = 1;
    for (int axis = 0; axis < AXES; axis++)
        axes[axis].inputs = axes[axis].outputs = axes[axis].size =
            axis == ACROSS ? layout->pixels : 1;
}

static int64_t equal_share(int64_t total, int64_t most) {
    return ls_ceil_div(total, ls_max(1, ls_ceil_div(total, most)));
}

patch_part first_part(const patch_layout *layout, int64_t values) {
    int64_t run = ls_round_up(layout->run, WORD_VALUES);
    if (run <= values)
        return (patch_part){{0, equal_share(layout->runs, ls_min(values / run, MOST_RUNS))},
                            {0, layout->run}};
    int64_t share = ls_round_up(equal_share(run, values), LINE_FLOATS);
    return (patch_part){{0, ls_min(layout->runs, 1)}, {0, ls_min(share, values)}};
}

patch_part next_part(const patch_layout *layout, patch_part first, patch_part part) {
    if (part.values.end < layout->run)
        return (patch_part){
            part.runs, {part.values.end, ls_min(part.values.end + first.values.end, layout->run)}};
    return (patch_part){{part.runs.end, ls_min(part.runs.end + first.runs.end, layout->runs)},
                        first.values};
}

void taps_of_run(int64_t taps[AXES], const patch_layout *layout, int64_t run) {
    for (int64_t axis = ACROSS, tap = run * layout->run_taps; axis >= 0; axis--) {
        taps[axis] = tap % layout->axes[axis].taps;
        tap /= layout->axes[axis].taps;
    }
}

/* A copy of a run is written in whole vectors. */
static int64_t copy_floats(patch_part part) {
    return ls_round_up(words_for(ls_length(part.values)), LANES);
}

int64_t reader_floats(const patch_layout *layout, patch_part part) {
    return whole_lines(copy_floats(part) *
                       (1 + ls_length(part.runs) * MOST_TILE_ROWS * may_copy(layout)));
}

void open_reader(patch_reader *reader, const patch_layout *layout, const element *source,
                 patch_part part, void *space) {
    const patch_axis *axes = layout->axes;
    reader->layout = layout;
    reader->source = source;
    reader->part = part;
    reader->zeros = memset(space, 0, (size_t)copy_floats(part) * sizeof(float));
    reader->copies = reader->zeros + copy_floats(part) * WORD_VALUES;
    for (int axis = 0; axis < AXES; axis++) {
        const patch_axis *its = &axes[axis];
        int64_t last = (its->taps - 1) * its->dilation + (axis == ACROSS && reads_one_more(layout));
        reader->inner[axis] = (ls_span){
            outputs_inside(-its->padding, its->stride, its->inputs, its->outputs).first,
            outputs_inside(last - its->padding, its->stride, its->inputs, its->outputs).end};
    }
    for (int64_t i = 0; i < ls_length(part.runs); i++) {
        int64_t *reach = reader->reach[i], pixel = 0;
        taps_of_run(reach, layout, part.runs.first + i);
        for (int axis = 0; axis < AXES; axis++) {
            reach[axis] *= axes[axis].dilation;
            pixel = pixel * axes[axis].inputs + reach[axis];
        }
        reader->offsets[i] = pixel * layout->pitch + part.values.first;
    }
}

void seek_pixel(patch_reader *reader, int64_t pixel) {
    for (int axis = ACROSS; axis >= 0; axis--) {
        reader->at[axis] = pixel % reader->layout->axes[axis].outputs;
        pixel /= reader->layout->axes[axis].outputs;
    }
    reader->sample = pixel;
}

/* Of a run that starts at element `start` of the source, and at pixel `left` of a row. */
INLINE const element *run_at_edge(const patch_reader *reader, int64_t start, int64_t left,
                                  element *copy) {
    const patch_layout *layout = reader->layout;
    ls_span values = reader->part.values;
    int64_t length = ls_length(values), taps = layout->axes[ACROSS].inputs - left;
    int64_t first = ls_max(-left * layout->channels - values.first, 0);
    int64_t end = ls_min(ls_min(taps, layout->run_taps) * layout->channels - values.first, length);
    if (first >= end) return reader->zeros;
    if (!first && end == length && !reads_one_more(layout)) return reader->source + start;
    for (int64_t i = 0; i < length; i += (int64_t)LANES * WORD_VALUES) {
        uvec words = {0};
#ifdef WITH_AVX512 /* whose masks keep a load from what lies outside */
        int64_t most = (int64_t)LANES * WORD_VALUES;
        uint64_t mask = (UINT64_C(1) << ls_min(ls_max(end - i, 0), most)) -
                        (UINT64_C(1) << ls_min(ls_max(first - i, 0), most));
        uintptr_t address = (uintptr_t)reader->source + (uintptr_t)(start + i) * sizeof(element);
        const void *from = (const void *)address; // NOLINT(performance-no-int-to-ptr)
        words = (uvec)(LS_NARROW ? _mm512_maskz_loadu_epi16((__mmask32)mask, from)
                                 : _mm512_maskz_loadu_epi32((__mmask16)mask, from));
#endif
        store_words((word *)(copy + i), words);
    }
#ifndef WITH_AVX512
    memcpy(copy + first, reader->source + (start + first), (size_t)(end - first) * sizeof *copy);
#endif
    return copy;
}

INLINE bool is_within(int64_t place, int64_t size) {
    return (uint64_t)place < (uint64_t)size;
}

INLINE void read_edge(patch_reader *reader, bool copies, int64_t start, int row) {
    const patch_axis *axes = reader->layout->axes;
    int64_t origin[AXES], sizes[AXES], runs = ls_length(reader->part.runs);
    int64_t copy = copy_floats(reader->part) * WORD_VALUES;
    UNROLL for (int axis = 0; axis < AXES; axis++) {
        origin[axis] = reader->at[axis] * axes[axis].stride - axes[axis].padding;
        sizes[axis] = axes[axis].inputs;
    }
    for (int64_t i = 0; i < runs; i++) {
        const int64_t *reach = reader->reach[i];
        int64_t first = start + reader->offsets[i], left = origin[ACROSS] + reach[ACROSS];
        bool found = is_within(origin[DEPTH] + reach[DEPTH], sizes[DEPTH]) &&
                     is_within(origin[DOWN] + reach[DOWN], sizes[DOWN]) &&
                     (copies || is_within(left, sizes[ACROSS]));
        reader->runs[i][row] =
            !found   ? reader->zeros
            : copies ? run_at_edge(reader, first, left, reader->copies + (row * runs + i) * copy)
                     : reader->source + first;
    }
}

/* Those from here on in this row, or none. */
INLINE int64_t inner_pixels(const patch_reader *reader) {
    UNROLL for (int axis = 0; axis < AXES; axis++) {
        if (reader->at[axis] < reader->inner[axis].first ||
            reader->at[axis] >= reader->inner[axis].end)
            return 0;
    }
    return reader->inner[ACROSS].end - reader->at[ACROSS];
}

INLINE void advance(patch_reader *reader, int64_t pixels) {
    reader->at[ACROSS] += pixels;
    UNROLL for (int axis = ACROSS; axis >= 0; axis--) {
        if (reader->at[axis] < reader->layout->axes[axis].outputs) return;
        reader->at[axis] = 0;
        ++*(axis ? &reader->at[axis - 1] : &reader->sample);
    }
}

static void read_from_row(patch_reader *reader, int count, int rows) {
    const element *source = reader->source + reader->offsets[0];
    int64_t first = reader->at[ACROSS], pitch = reader->layout->pitch;
    _Pragma("GCC unroll 1") for (int row = 0; row < rows; row++) {
        int64_t pixel = reader->outputs[row] = first + ls_min(row, count - 1);
        reader->runs[0][row] = source + pixel * pitch;
    }
    reader->at[ACROSS] += count;
}

static __attribute__((noinline)) void read_windows(patch_reader *reader, int count, int rows) {
    const patch_layout *layout = reader->layout;
    const patch_axis *across = &layout->axes[ACROSS];
    int64_t runs = ls_length(reader->part.runs), step = across->stride * layout->pitch;
    int64_t spacing = across->spacing;
    for (int row = 0, taken; row < count; row += taken) {
        int64_t input = reader->sample, output = reader->sample;
        UNROLL for (int axis = 0; axis < AXES; axis++) {
            const patch_axis *its = &layout->axes[axis];
            input = input * its->inputs + reader->at[axis] * its->stride - its->padding;
            output = output * its->size + its->first + reader->at[axis] * its->spacing;
        }
        int64_t inner = ls_min(inner_pixels(reader), count - row), start = input * layout->pitch;
        if (!inner && may_copy(layout)) read_edge(reader, true, start, row);
        if (!inner && !may_copy(layout)) read_edge(reader, false, start, row);
        for (int64_t i = 0; inner && i < runs; i++) {
            const element *run = reader->source + (start + reader->offsets[i]);
            const element **places = reader->runs[i] + row;
            UNROLL for (int k = 0; k < MOST_TILE_ROWS; k++, run += step) {
                places[k] = run;
                if (k + 1 == inner) break;
            }
        }
        taken = (int)ls_max(inner, 1);
        _Pragma("GCC unroll 1") for (int k = 0; k < taken; k++, output += spacing) {
            reader->outputs[row + k] = output;
        }
        advance(reader, taken);
    }
    for (int row = count; row < rows; row++) {
        reader->outputs[row] = reader->outputs[count - 1];
        for (int64_t i = 0; i < runs; i++)
            reader->runs[i][row] = reader->runs[i][count - 1];
    }
}

void read_patches(patch_reader *reader, int count, int rows) {
    if (reader->layout->is_one_row)
        read_from_row(reader, count, rows);
    else
        read_windows(reader, count, rows);
}
