#include "eval/masks.h"

#include "data/volume/volumes.h"
#include "eval/answers.h"
#include "kernels/pixel_loss.h"
#include "run/tiled.h"

enum { MOST_PREVIEW_STEP = 4 }; /* past which a thin line would be lost */

typedef struct {
    ls_dataset *dataset;
    ls_scored_pixels pixels;
    ls_previews *previews;
    ls_overlap overlaps[LS_MOST_MASK_CLASSES]; /* of the sample so far */
    ls_scoreboard *board;
} tally;

/* ---- Previews ---- */

static int64_t sample_number(const ls_dataset *dataset, ls_subset subset, int64_t nth) {
    for (int64_t sample = 0;; sample++)
        if (ls_dataset_includes(dataset, subset, sample) && !nth--) return sample;
}

/* They are spread over the samples, or over the planes of too few volumes. */
static void place_previews(ls_previews *previews, const ls_source *source) {
    const ls_volumes *volumes = ls_volumes_of(source->dataset);
    int64_t samples = ls_subset_samples(source->dataset, source->subset);
    memset(previews, 0, sizeof *previews);
    for (int64_t i = 0;
         volumes->axes > 1 && i < ls_min(volumes->axes == 3 ? INT64_MAX : samples, LS_PREVIEWS);
         i++) {
        ls_preview *place = &previews->places[i];
        int64_t parts = 2 * (volumes->axes == 3 ? LS_PREVIEWS : ls_min(samples, LS_PREVIEWS));
        int64_t middle = (2 * i + 1) * samples;
        place->sample = sample_number(source->dataset, source->subset, middle / parts);
        ls_size whole = ls_sample_size(source->dataset, place->sample);
        const int64_t *size = whole.at;
        int64_t longer = ls_max(size[LS_HEIGHT], size[LS_WIDTH]);
        int64_t step = place->step =
            ls_min(ls_ceil_div(longer, LS_PREVIEW_SIDE), MOST_PREVIEW_STEP);
        place->size = (ls_pair){ls_min(ls_ceil_div(size[LS_HEIGHT], step), LS_PREVIEW_SIDE),
                                ls_min(ls_ceil_div(size[LS_WIDTH], step), LS_PREVIEW_SIDE)};
        place->start = (ls_size){
            {samples < LS_PREVIEWS ? middle % parts * size[LS_DEPTH] / parts : size[LS_DEPTH] / 2,
             ls_max(size[LS_HEIGHT] - place->size.h * step, 0) / 2,
             ls_max(size[LS_WIDTH] - place->size.w * step, 0) / 2}};
    }
}

static void show_pixel(float *truth, float *answer, const ls_scored_pixels *all, int64_t pixel) {
    const float *scores = (const float *)all->scores + pixel * all->channels;
    *truth = ls_target_at(all, pixel, 0);
    *answer = *scores;
    if (all->loss.answer == LS_REAL_VALUES) return;
    bool one = all->loss.answer == LS_ONE_CLASS;
    *answer = one ? (float)ls_highest_score(scores, all->channels) : 0;
    if (!isnan(*truth)) *truth = 0;
    for (int64_t c = 0; c < all->channels; c++) {
        if (ls_target_at(all, pixel, c) > 0.5F) *truth = (float)(c + !one);
        if (!one && scores[c] > 0) *answer = (float)(c + 1);
    }
}

static void add_to_preview(tally *self, int number, ls_box piece) {
    const ls_preview *place = &self->previews->places[number];
    const int64_t *start = place->start.at;
    ls_box covered = {place->start,
                      {{1, place->size.h * place->step, place->size.w * place->step}}};
    ls_box part = ls_common_box(piece, covered);
    LS_EACH_ROW(z, y, part)
    for (int64_t x = part.start.at[LS_WIDTH]; x < part.start.at[LS_WIDTH] + part.size.at[LS_WIDTH];
         x++) {
        if ((y - start[LS_HEIGHT]) % place->step || (x - start[LS_WIDTH]) % place->step) continue;
        int64_t at = (y - start[LS_HEIGHT]) / place->step * place->size.w +
                     (x - start[LS_WIDTH]) / place->step;
        show_pixel(&self->previews->pixels[number][0][at], &self->previews->pixels[number][1][at],
                   &self->pixels, ls_pixel_in(piece, z, y, x));
    }
}

/* ---- Measuring ---- */

/* Those of a sample of over 2^31 pixels are scaled down, which leaves their ratio. */
static void add_overlaps(tally *self, const ls_scored_piece *piece, const ls_overlap *more) {
    int64_t divisor =
        ls_ceil_div(ls_volume_of(ls_sample_size(self->dataset, piece->sample)), INT32_MAX);
    for (int64_t c = 0; c < self->pixels.channels; c++) {
        self->overlaps[c].shared += more[c].shared / divisor;
        self->overlaps[c].predicted += more[c].predicted / divisor;
        self->overlaps[c].actual += more[c].actual / divisor;
    }
    if (!piece->ends_sample) return;
    ls_exact_add(&self->board->sums.dice, ls_settle_dice(self->overlaps, self->pixels.channels, 0));
    memset(self->overlaps, 0, sizeof self->overlaps);
}

static int measure_piece(void *context, const ls_scored_piece *piece, ls_error *err) {
    tally *self = context;
    ls_scored_pixels *all = &self->pixels;
    bool dice = ls_has_term(all->loss, LS_DICE);
    LS_TRY(ls_read_targets(piece->scratch, self->dataset, piece->sample, piece->box, err));
    all->scores = piece->scores;
    all->targets = piece->scratch;
    ls_loss_sums sums = {0};
    ls_overlap overlaps[LS_MOST_MASK_CLASSES] = {0};
    for (int64_t pixel = 0, count = ls_volume_of(piece->box.size); pixel < count; pixel++) {
        ls_pixel_loss(&sums, all, pixel, NULL);
        ls_pixel_softmax of = dice ? ls_softmax_at(all, pixel) : (ls_pixel_softmax){0};
        for (int64_t c = 0; dice && c < all->channels; c++)
            ls_overlap_add(&overlaps[c], all, pixel, c, of);
    }
    ls_count_answers(self->board, all, ls_volume_of(piece->box.size));
    ls_exact_add(&self->board->sums.loss, sums.loss);
    ls_exact_add(&self->board->sums.weight, sums.weight);
    for (int i = 0; self->previews && i < LS_PREVIEWS; i++)
        if (self->previews->places[i].sample == piece->sample) add_to_preview(self, i, piece->box);
    self->board->sums.samples += piece->ends_sample;
    if (dice) add_overlaps(self, piece, overlaps);
    return 0;
}

int ls_evaluate_masks(ls_evaluation *evaluation, const char *task, ls_error *err) {
    ls_session *session = evaluation->session;
    ls_tiler *tiler = ls_loader_tiler(session->inference_loader);
    ls_previews *previews = evaluation->previews;
    tally self = {
        ls_tiler_dataset(tiler),
        {session->settings.training.loss, .channels = session->network.outputs, .dtype = LS_F32},
        .previews = previews,
        .board = &evaluation->board};
    if (previews) place_previews(previews, &session->problem.inference);
    LS_TRY(ls_infer_tiles(&session->runner, tiler, &session->job->log,
                          &(ls_tiled_pass){task, measure_piece, &self, false}, err));
    if (!previews) return 0;
    /* Each is zero on all ranks but one, so adding their bits gathers them. */
    return ls_comm_combine(session->job->comm, (int64_t *)(void *)previews->pixels,
                           sizeof previews->pixels / 8, LS_SUM, err);
}
