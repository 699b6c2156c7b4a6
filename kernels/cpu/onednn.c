/* onednn.c: a convolution as equal pieces, each of which oneDNN computes on one thread.
 *
 * oneDNN picks its kernels and cuts its sums by the number of threads that it has, so it never has
 * more than one. A piece is some samples, or a band of one where they are few, or for the gradient
 * of many weights, some outputs.
 */
#include "kernels/cpu/onednn.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/bands.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/primitive.h"

/* A piece must pay for a call, for reading all the weights, and for adding to all their sums. */
enum { LEAST_PRODUCTS = 16 << 20, FEWEST_PIXELS = 192, FEWEST_SUMMED_PIXELS = 1024 };
enum { ENOUGH_PIECES = 4, ENOUGH_SAMPLES = 16, SLAB_OUTPUTS = 128 };

typedef struct {
    ls_execution convolution, reorder;
} part_executions;

struct ls_onednn_kernel {
    ls_kernel_desc piece;
    int64_t pieces;
    bool by_outputs;
    ls_bands bands;
    ls_primitive convolution, reorder;
    part_executions *parts; /* made by the first run, as most kernels are only weighed */
    int64_t part_count;
    /* In bytes. The workspace has the total, and then the other three for each part. */
    int64_t total, own_gradient, own_input, scratch;
    int64_t reordered;
};

static void cut_samples(ls_onednn_kernel *kernel, const ls_call *call, ls_kernel_kind pass,
                        int64_t pixels) {
    const ls_shape *y = &call->desc->y;
    ls_kernel_desc band = kernel->piece;
    ls_bands bands =
        ls_cut_into_bands(&band, pass, ls_max(pixels, y->n * y->h * y->w / LS_MOST_PIECES));
    if (!bands.count || 4 * ls_band_scratch(&bands) > call->workspace_limit) return;
    kernel->piece = band;
    kernel->bands = bands;
    kernel->pieces *= bands.count;
    kernel->own_input = ls_band_scratch(&bands);
}

static void cut_into_pieces(ls_onednn_kernel *kernel, const ls_call *call, ls_kernel_kind pass) {
    const ls_kernel_desc *desc = call->desc;
    bool sums = pass == LS_CONV_GRAD_WEIGHTS;
    int64_t weights = ls_argument_bytes(desc, LS_W) / 4;
    int64_t pixels = ls_max(sums ? FEWEST_SUMMED_PIXELS : FEWEST_PIXELS, LEAST_PRODUCTS / weights);
    ls_depth depth = ls_depth_of(desc);
    int64_t all = desc->y.n / depth.y;
    int64_t samples = ls_min(all, ls_ceil_div(pixels, depth.y * desc->y.h * desc->y.w));
    bool whole = sums && 16 * weights > call->workspace_limit; /* no second gradient */
    if (whole) samples = all;
    while (all % samples)
        samples++;

    kernel->piece = *desc;
    kernel->piece.x.n = samples * depth.x;
    kernel->piece.y.n = samples * depth.y;
    kernel->pieces = all / samples;
    if (!whole && samples == 1 && all < ENOUGH_SAMPLES) cut_samples(kernel, call, pass, pixels);
    kernel->by_outputs = sums && kernel->pieces < ENOUGH_PIECES && desc->conv.groups == 1 &&
                         desc->y.c % SLAB_OUTPUTS == 0 && desc->y.c / SLAB_OUTPUTS > kernel->pieces;
    if (!kernel->by_outputs) return;
    kernel->piece = *desc;
    kernel->piece.y.c = SLAB_OUTPUTS;
    kernel->pieces = desc->y.c / SLAB_OUTPUTS;
    kernel->bands = (ls_bands){0};
}

/* In bf16, oneDNN 2.6 gets the weights' gradient wrong for some dilated or grouped layers, and
 * leaves it unwritten for a tap that only ever meets padding. */
static bool is_unsound(const ls_kernel_desc *desc, ls_kernel_kind pass) {
    const ls_window *window = &desc->window;
    ls_depth depth = ls_depth_of(desc);
    bool idle_taps = depth.size > depth.x || (depth.y - 1) * depth.stride < depth.padding ||
                     window->size.h > desc->x.h || window->size.w > desc->x.w ||
                     (desc->y.h - 1) * window->stride.h < window->padding.h ||
                     (desc->y.w - 1) * window->stride.w < window->padding.w;
    return desc->precision == LS_MIXED_BF16 && pass == LS_CONV_GRAD_WEIGHTS &&
           (desc->conv.groups > 1 || depth.dilation * window->dilation.h * window->dilation.w > 1 ||
            idle_taps);
}

static int plan_pass(ls_onednn_kernel *kernel, ls_kernel_kind pass, ls_error *err) {
    ls_primitive *convolution = &kernel->convolution;
    LS_TRY(ls_plan_convolution(convolution, &kernel->piece, pass, err));
    if (!convolution->desc) return 0;
    kernel->scratch = ls_operand_bytes(convolution, DNNL_ARG_SCRATCHPAD);
    if (pass != LS_CONV_GRAD_WEIGHTS) return 0;

    /* A gradient of weights goes through the workspace, in the layout that oneDNN likes. */
    LS_TRY(ls_plan_reorder(&kernel->reorder, convolution, &kernel->piece, pass, err));
    int64_t gradient = ls_operand_bytes(convolution, DNNL_ARG_DIFF_WEIGHTS);
    kernel->total = kernel->by_outputs ? 0 : gradient;
    kernel->own_gradient = kernel->pieces > 1 ? gradient : 0;
    if (kernel->by_outputs) kernel->own_input = ls_operand_bytes(convolution, DNNL_ARG_DIFF_DST);
    kernel->scratch =
        ls_max(kernel->scratch, ls_operand_bytes(&kernel->reorder, DNNL_ARG_SCRATCHPAD));
    return 0;
}

/* A reordering sums nothing, so oneDNN may share it out as it likes. */
static int plan_reordering(ls_onednn_kernel *kernel, ls_kernel_kind pass, ls_error *err) {
    LS_TRY(ls_plan_reorder(&kernel->reorder, &kernel->convolution, &kernel->piece, pass, err));
    kernel->reordered = ls_operand_bytes(&kernel->convolution, DNNL_ARG_WEIGHTS);
    ls_release_primitive(&kernel->convolution);
    return 0;
}

int ls_onednn_prepare(ls_onednn_kernel **kernel, ls_onednn_engine *engine, const ls_call *call,
                      ls_kernel_kind pass, ls_error *err) {
    *kernel = NULL;
    if (call->desc->conv.channels != call->desc->x.c || is_unsound(call->desc, pass)) return 0;
    ls_onednn_kernel *made = calloc(1, sizeof *made);
    if (!made) return LS_FAIL(err, "no memory left for a kernel");
    made->convolution.engine = made->reorder.engine = engine;
    cut_into_pieces(made, call, pass);

    int team = ls_set_team(1);
    int status = plan_pass(made, pass, err);
    ls_set_team(team);
    bool found = !status && made->convolution.desc;
    if (found && pass != call->desc->kind) status = plan_reordering(made, pass, err);
    if (found && !status)
        *kernel = made;
    else
        ls_onednn_release(made);
    return status;
}

static int64_t part_bytes(const ls_onednn_kernel *kernel) {
    return kernel->own_gradient + kernel->own_input + kernel->scratch;
}

int64_t ls_onednn_workspace(const ls_onednn_kernel *kernel, int threads) {
    return kernel->total + ls_min(threads, kernel->pieces) * part_bytes(kernel);
}

/* A reordering's scratch follows what it reorders, so that it cannot sway the choice of method. */
int64_t ls_onednn_reordered_bytes(const ls_onednn_kernel *kernel) {
    return kernel->reordered + ls_operand_bytes(&kernel->reorder, DNNL_ARG_SCRATCHPAD);
}

/* Some pieces, which the parts share out. */
typedef struct {
    const ls_onednn_kernel *kernel;
    const ls_call *call;
    ls_span pieces;
    ls_pile *left; /* of those that are no part of a sum */
    atomic_int *status;
    ls_error *err; /* for the part that fails first */
} round_of_pieces;

static char *own_gradient_of(const round_of_pieces *round, int64_t part) {
    const ls_onednn_kernel *kernel = round->kernel;
    return (char *)round->call->arguments[LS_WORKSPACE] + kernel->total + part * part_bytes(kernel);
}

static char *scratch_of(const round_of_pieces *round, int part) {
    return own_gradient_of(round, part) + round->kernel->own_gradient + round->kernel->own_input;
}

static char *piece_of(const round_of_pieces *round, ls_role role, int64_t piece) {
    return (char *)round->call->arguments[role] +
           piece * ls_argument_bytes(&round->kernel->piece, role);
}

static void *input_of(const round_of_pieces *round, ls_role role, int64_t piece, int part) {
    const ls_onednn_kernel *kernel = round->kernel;
    if (!kernel->bands.count) return piece_of(round, role, piece);
    return ls_read_band(&kernel->bands, round->call->arguments[role], piece,
                        own_gradient_of(round, part) + kernel->own_gradient);
}

static int correlate(const round_of_pieces *round, void *gradient, void *x, void *dy, int part,
                     ls_error *err) {
    ls_operand operands[] = {{DNNL_ARG_SRC, x},
                             {DNNL_ARG_DIFF_DST, dy},
                             {DNNL_ARG_DIFF_WEIGHTS, gradient},
                             {DNNL_ARG_SCRATCHPAD, scratch_of(round, part)}};
    const ls_onednn_kernel *kernel = round->kernel;
    return ls_run_primitive(&kernel->parts[part].convolution, &kernel->convolution, operands, err);
}

static int reorder(const ls_onednn_kernel *kernel, int part, void *to, void *from, void *scratch,
                   ls_error *err) {
    ls_operand operands[LS_MOST_OPERANDS] = {
        {DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}, {DNNL_ARG_SCRATCHPAD, scratch}};
    return ls_run_primitive(&kernel->parts[part].reorder, &kernel->reorder, operands, err);
}

/* oneDNN's fast kernels want dense tensors, so a slab of DY is copied. */
static int run_slab(const round_of_pieces *round, int64_t slab, int part, ls_error *err) {
    const ls_onednn_kernel *kernel = round->kernel;
    const ls_shape *y = &kernel->piece.y;
    int64_t row = y->c * ls_dtype_bytes(ls_activation_dtype(kernel->piece.precision));
    char *gradient = own_gradient_of(round, part), *dy = gradient + kernel->own_gradient;
    for (int64_t pixel = 0; pixel < y->n * y->h * y->w; pixel++)
        memcpy(dy + pixel * row, piece_of(round, LS_DY, 0) + (pixel * kernel->pieces + slab) * row,
               (size_t)row);
    LS_TRY(correlate(round, gradient, piece_of(round, LS_X, 0), dy, part, err));
    return reorder(kernel, part, piece_of(round, LS_DW, slab), gradient, scratch_of(round, part),
                   err);
}

static int run_piece(const round_of_pieces *round, int64_t piece, int part, ls_error *err) {
    const ls_onednn_kernel *kernel = round->kernel;
    void *const *arguments = round->call->arguments;
    if (kernel->by_outputs) return run_slab(round, piece, part, err);
    if (kernel->total)
        return correlate(round, piece ? own_gradient_of(round, part) : arguments[LS_WORKSPACE],
                         input_of(round, LS_X, piece, part), piece_of(round, LS_DY, piece), part,
                         err);
    bool forward = kernel->piece.kind == LS_CONV;
    ls_operand operands[] = {{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST,
                              input_of(round, forward ? LS_X : LS_DY, piece, part)},
                             {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC,
                              piece_of(round, forward ? LS_Y : LS_DX, piece)},
                             {DNNL_ARG_WEIGHTS, arguments[LS_REORDERED]},
                             {DNNL_ARG_SCRATCHPAD, scratch_of(round, part)}};
    return ls_run_primitive(&kernel->parts[part].convolution, &kernel->convolution, operands, err);
}

static int run_free_pieces(const round_of_pieces *round, int part, int parts, ls_error *err) {
    for (int64_t piece; (piece = ls_take_from(round->left, 1, parts).first) < round->pieces.end;)
        LS_TRY(run_piece(round, piece, part, err));
    return 0;
}

static void pieces_task(const void *context, int part, int parts) {
    const round_of_pieces *round = context;
    ls_error cause;
    int status = 0, none = 0, team = ls_set_team(1);
    if (round->kernel->total) /* a sum's rounds have one piece for each part, in order */
        status = run_piece(round, round->pieces.first + part, part, &cause);
    else
        status = run_free_pieces(round, part, parts, &cause);
    ls_set_team(team);
    if (status && atomic_compare_exchange_strong(round->status, &none, status)) *round->err = cause;
}

static int run_round(const round_of_pieces *round) {
    int64_t pieces = round->pieces.end - round->pieces.first;
    ls_parallel((int)ls_min(round->call->threads, pieces), pieces_task, round);
    return *round->status;
}

/* After a round in which each part had one piece. The very first piece is the total already. */
static void add_gradients_task(const void *context, int part, int parts) {
    const round_of_pieces *round = context;
    float *restrict total = round->call->arguments[LS_WORKSPACE];
    ls_span mine = ls_share(round->kernel->total / 4, part, parts);
    for (int64_t piece = ls_max(1, round->pieces.first); piece < round->pieces.end; piece++) {
        const float *restrict own = (void *)own_gradient_of(round, piece - round->pieces.first);
        for (int64_t i = mine.first; i < mine.end; i++)
            total[i] += own[i];
    }
}

static int sum_in_rounds(round_of_pieces *round) {
    const ls_onednn_kernel *kernel = round->kernel;
    const ls_call *call = round->call;
    for (int64_t first = 0; first < kernel->pieces; first += call->threads) {
        round->pieces = (ls_span){first, ls_min(first + call->threads, kernel->pieces)};
        LS_TRY(run_round(round));
        ls_parallel(ls_parts(call->threads, kernel->total / 4), add_gradients_task, round);
    }
    int team = ls_set_team(1);
    int status = reorder(kernel, 0, call->arguments[LS_DW], call->arguments[LS_WORKSPACE],
                         scratch_of(round, 0), round->err);
    ls_set_team(team);
    return status;
}

int ls_onednn_run(ls_onednn_kernel *kernel, const ls_call *call, ls_error *err) {
    if (!kernel->parts) {
        int64_t count = ls_min(call->threads, kernel->pieces);
        kernel->parts = calloc((size_t)count, sizeof *kernel->parts);
        if (!kernel->parts) return LS_FAIL(err, "no memory left for a kernel");
        kernel->part_count = count;
    }
    if (kernel->reordered) {
        char *reordered = call->arguments[LS_REORDERED];
        LS_TRY(ls_generate_primitive(&kernel->reorder, err));
        return reorder(kernel, 0, reordered, call->arguments[LS_W], reordered + kernel->reordered,
                       err);
    }
    int team = ls_set_team(1);
    atomic_int status = ls_generate_primitive(&kernel->convolution, err);
    if (!status) status = ls_generate_primitive(&kernel->reorder, err);
    ls_set_team(team);
    LS_TRY(status);
    ls_pile pieces = {.count = kernel->pieces};
    round_of_pieces round = {kernel, call, {0, kernel->pieces}, &pieces, &status, err};
    return kernel->total ? sum_in_rounds(&round) : run_round(&round);
}

void ls_onednn_release(ls_onednn_kernel *kernel) {
    if (!kernel) return;
    for (int64_t part = 0; part < kernel->part_count; part++) {
        ls_end_execution(&kernel->parts[part].convolution);
        ls_end_execution(&kernel->parts[part].reorder);
    }
    free(kernel->parts);
    ls_release_primitive(&kernel->convolution);
    ls_release_primitive(&kernel->reorder);
    free(kernel);
}

int ls_onednn_open(ls_onednn_engine **engine, ls_error *err) {
    return ls_onednn_check(dnnl_engine_create(engine, dnnl_cpu, 0), "start", err);
}

void ls_onednn_close(ls_onednn_engine *engine) {
    if (engine) dnnl_engine_destroy(engine);
}

void ls_onednn_version(char *text, size_t size) {
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
}
