#include "eval/mistakes.h"

#include "eval/answers.h"

int ls_mistakes_open(ls_mistakes *mistakes, const ls_evaluation_room *room,
                     const ls_sample_form *form, ls_pool *pool, ls_error *err) {
    *mistakes = (ls_mistakes){.room = room, .form = form};
    int64_t bytes = ls_max(ls_elements(room->thumbnail), 1);
    LS_TRY(LS_NEW(mistakes->own.pictures, bytes, pool, err));
    return LS_NEW(mistakes->worst.pictures, bytes, pool, err);
}

static float value_at(const void *input, const ls_sample_form *form, int64_t pixel, int64_t c) {
    return ls_load(input,
                   form->planar ? c * ls_pixel_count(form) + pixel : pixel * form->shape.c + c,
                   form->stored);
}

static float mean_of_square(const void *input, const ls_sample_form *form, ls_pair corner,
                            int64_t side, int64_t c) {
    float sum = 0, count = 0;
    for (int64_t y = corner.h; y < ls_min(corner.h + side, form->shape.h); y++)
        for (int64_t x = corner.w; x < ls_min(corner.w + side, form->shape.w); x++) {
            sum += value_at(input, form, y * form->shape.w + x, c);
            count++;
        }
    return sum / count;
}

/* Bytes are shown as they are, and other values from the sample's lowest to its highest. */
static void draw(uint8_t *picture, const ls_mistakes *self, const void *input) {
    const ls_sample_form *form = self->form;
    ls_shape size = self->room->thumbnail;
    bool bytes = form->stored == LS_U8;
    float black = bytes ? 0 : INFINITY, white = bytes ? UINT8_MAX : -INFINITY;
    for (int64_t i = 0; !bytes && i < ls_pixel_count(form) * size.c; i++) {
        black = fminf(black, value_at(input, form, i / size.c, i % size.c));
        white = fmaxf(white, value_at(input, form, i / size.c, i % size.c));
    }
    for (int64_t i = 0, side = self->room->shrink; i < ls_sample_elements(size); i++) {
        ls_pair corner = {i / size.c / size.w * side, i / size.c % size.w * side};
        float share =
            (mean_of_square(input, form, corner, side, i % size.c) - black) / (white - black);
        picture[i] = (uint8_t)(share > 1 ? UINT8_MAX : share > 0 ? lrintf(UINT8_MAX * share) : 0);
    }
}

static void describe(ls_mistake *mistake, const ls_scored_pixels *answered) {
    const float *answers = answered->scores;
    if (answered->loss.answer == LS_ONE_CLASS) {
        mistake->output = ls_highest_score(answers, answered->channels);
        mistake->truth = *(const int32_t *)answered->targets;
    }
    float widest = -1;
    for (int64_t c = 0; answered->loss.answer != LS_ONE_CLASS && c < answered->channels; c++) {
        float target = ls_target_at(answered, 0, c), gap = fabsf(answers[c] - target);
        if (!(gap > widest)) continue;
        widest = gap;
        mistake->output = c;
        mistake->truth = target;
    }
    mistake->answer = answers[mistake->output];
}

static ls_mistake *find_extreme(ls_mistake_list *list, bool worst) {
    ls_mistake *found = list->items;
    for (ls_mistake *item = list->items; item < list->items + LS_MISTAKES; item++)
        if (worst ? item->badness > found->badness : item->badness < found->badness) found = item;
    return found;
}

void ls_mistakes_offer(ls_mistakes *mistakes, const ls_scored_pixels *answered, int64_t sample,
                       double loss, const void *input) {
    if (!(loss > 0)) return;
    int64_t badness = (int64_t)ls_float_bits((float)loss) << 32 | (uint32_t)~sample;
    ls_mistake *least = find_extreme(&mistakes->own, false);
    if (badness <= least->badness) return;
    *least = (ls_mistake){.badness = badness, .sample = sample};
    describe(least, answered);
    draw(ls_picture_of(mistakes, &mistakes->own, least), mistakes, input);
}

int ls_mistakes_gather(ls_mistakes *mistakes, ls_comm *comm, ls_error *err) {
    ls_mistake_list *own = &mistakes->own, *worst = &mistakes->worst;
    int64_t bytes = ls_sample_elements(mistakes->room->thumbnail);
    for (ls_mistake *next = worst->items; next < worst->items + LS_MISTAKES; next++) {
        ls_mistake *mine = find_extreme(own, true);
        int64_t badness = mine->badness;
        LS_TRY(ls_comm_combine(comm, &badness, 1, LS_GREATEST, err));
        int64_t owner = badness == mine->badness ? ls_comm_rank(comm) : INT64_MAX;
        LS_TRY(ls_comm_combine(comm, &owner, 1, LS_LEAST, err));
        uint8_t *picture = ls_picture_of(mistakes, worst, next);
        *next = *mine;
        memcpy(picture, ls_picture_of(mistakes, own, mine), (size_t)bytes);
        if (owner == ls_comm_rank(comm)) mine->badness = 0;
        LS_TRY(ls_comm_broadcast(comm, next, sizeof *next, (int)owner, err));
        LS_TRY(ls_comm_broadcast(comm, picture, bytes, (int)owner, err));
    }
    memset(own->items, 0, sizeof own->items);
    return 0;
}
