/* pixel_loss.c: a sum of losses over each sample's pixels, in pieces that threads share. */
#include "kernels/pixel_loss.h"

#include "kernels/cpu/loops/variant.h"

enum { PIECE_PIXELS = 2048 };
enum { PASSES_PER_SCORE = 16 }; /* an exponential takes as long as so many plain passes */

typedef struct {
    const ls_call *call;
    ls_scored_pixels all;
    int64_t size, pieces; /* of a sample */
    ls_overlap *overlaps; /* NULL without Dice */
} loss_job;

static ls_span pixels_of_piece(const loss_job *job, int64_t piece) {
    int64_t start = piece / job->pieces * job->size, first = piece % job->pieces * PIECE_PIXELS;
    return (ls_span){start + first, start + ls_min(first + PIECE_PIXELS, job->size)};
}

static ls_overlap *overlaps_of_piece(const loss_job *job, int64_t piece) {
    return job->overlaps ? job->overlaps + piece / job->pieces * job->all.channels : NULL;
}

static void add_shared(int64_t *sum, int64_t term) {
    __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);
}

static void overlap_task(const void *context, int part, int parts) {
    const loss_job *job = context;
    ls_scored_pixels all = job->all;
    all.dtype = ELEMENT_DTYPE;
    ls_span pieces = ls_share(job->call->desc->x.n * job->pieces, part, parts);
    for (int64_t piece = pieces.first; piece < pieces.end; piece++) {
        ls_span pixels = pixels_of_piece(job, piece);
        ls_overlap own[LS_MOST_MASK_CLASSES], *sums = overlaps_of_piece(job, piece);
        memset(own, 0, (size_t)all.channels * sizeof *own);
        for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
            ls_pixel_softmax of = ls_softmax_at(&all, pixel);
            for (int64_t c = 0; c < all.channels; c++)
                ls_overlap_add(&own[c], &all, pixel, c, of);
        }
        for (int64_t c = 0; c < all.channels; c++) {
            add_shared(&sums[c].shared, own[c].shared);
            add_shared(&sums[c].predicted, own[c].predicted);
            add_shared(&sums[c].actual, own[c].actual);
        }
    }
}

/* Digit by digit and with no carry, so that the bits do not depend on who comes first. */
static void add_to_tally(ls_exact_sum *sum, double value) {
    ls_exact_term term = ls_exact_term_of(value);
    if (term.first < 0) add_shared(&sum->not_finite, 1);
    for (int k = 0; term.first >= 0 && k < LS_TERM_DIGITS; k++)
        add_shared(&sum->digits[term.first + k], term.digits[k]);
}

static void loss_task(const void *context, int part, int parts) {
    const loss_job *job = context;
    ls_scored_pixels all = job->all;
    all.dtype = ELEMENT_DTYPE;
    ls_exact_sum *tally = job->call->arguments[LS_TALLY];
    double terms = (double)ls_terms_of_sample(job->call->desc);
    ls_span pieces = ls_share(job->call->desc->x.n * job->pieces, part, parts);
    for (int64_t piece = pieces.first; piece < pieces.end; piece++) {
        ls_span pixels = pixels_of_piece(job, piece);
        const ls_overlap *dice = overlaps_of_piece(job, piece);
        ls_loss_sums sums = {0};
        for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++)
            ls_pixel_loss(&sums, &all, pixel, dice);
        add_to_tally(&tally[0], sums.loss / terms);
        add_to_tally(&tally[1], sums.weight / terms);
    }
}

static void run_pixel_loss(const ls_call *call) {
    const ls_shape *x = &call->desc->x;
    const ls_control *control = call->arguments[LS_CONTROL];
    loss_job job = {call, ls_scored_pixels_of(call->desc, call->arguments), x->h * x->w,
                    .pieces = ls_ceil_div(x->h * x->w, PIECE_PIXELS)};
    int parts = ls_parts(call->threads, PASSES_PER_SCORE * ls_elements(*x));
    if (ls_has_term(job.all.loss, LS_DICE)) {
        job.overlaps = call->arguments[LS_OVERLAPS];
        memset(job.overlaps, 0, (size_t)(x->n * x->c) * sizeof *job.overlaps);
        ls_parallel(parts, overlap_task, &job);
    }
    for (int64_t n = 0; job.overlaps && n < x->n; n++)
        add_to_tally(call->arguments[LS_TALLY],
                     control->sample_weight *
                         ls_settle_dice(job.overlaps + n * x->c, x->c,
                                        control->sample_weight * control->loss_factor));
    ls_parallel(parts, loss_task, &job);
}

const ls_routine pixel_loss_routine = {.run = run_pixel_loss};
