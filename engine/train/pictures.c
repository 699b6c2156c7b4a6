#include "train/pictures.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "data/image/png_writer.h"
#include "data/volume/volumes.h"

#define DEVIATIONS_SHOWN 2.5

typedef uint8_t picture[3 * LS_PREVIEW_SIDE * LS_PREVIEW_SIDE];

static json_t *as_base64(const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = malloc(size / 3 * 4 + 5), *next = text;
    for (size_t i = 0; text && i < size; i += 3) {
        uint32_t bits = 0;
        for (size_t k = 0; k < 3; k++)
            bits = bits << 8 | (i + k < size ? bytes[i + k] : 0);
        for (size_t k = 0; k < 4; k++)
            *next++ = (char)(i + k <= size ? digits[bits >> (18 - 6 * k) & 63] : '=');
    }
    json_t *made = text ? json_stringn(text, (size_t)(next - text)) : NULL;
    free(text);
    return made;
}

/* NULL if there is no memory for it. */
static json_t *as_png(const uint8_t *pixels, ls_pair size, ls_png_kind kind) {
    char *bytes = NULL;
    size_t length;
    FILE *out = open_memstream(&bytes, &length);
    bool whole = out && ls_write_png(out, pixels, size.h, size.w, kind);
    json_t *made = whole ? as_base64((const uint8_t *)bytes, length) : NULL;
    if (out) (void)fclose(out);
    free(bytes);
    return made;
}

static uint8_t shade_of(double value, double black, double white) {
    double share = (value - black) / (white - black);
    return (uint8_t)(share > 1 ? 255 : share > 0 ? 255 * share : 0);
}

static int draw_input(uint8_t *pixels, int64_t shown, const ls_preview *place,
                      const ls_session *session, ls_pool *pool, ls_error *err) {
    ls_dataset *dataset = ls_tiler_dataset(ls_loader_tiler(session->inference_loader));
    const ls_spread *spread = &session->record.spread;
    int64_t channels = session->network.input.shape.c;
    ls_box row = {place->start, {{1, 1, (place->size.w - 1) * place->step + 1}}};
    float *values;
    LS_TRY(LS_NEW(values, row.size.at[LS_WIDTH] * channels, pool, err));
    for (int64_t y = 0; y < place->size.h; y++, row.start.at[LS_HEIGHT] += place->step) {
        LS_TRY(ls_read_inputs(values, dataset, place->sample, row, err));
        for (int64_t i = 0; i < place->size.w * shown; i++) {
            double mean = spread->mean.items[i % shown % spread->mean.count];
            double reach = DEVIATIONS_SHOWN * spread->std.items[i % shown % spread->std.count];
            double value = values[i / shown * place->step * channels + i % shown];
            *pixels++ =
                shown > 1 ? shade_of(value, 0, 1) : shade_of(value, mean - reach, mean + reach);
        }
    }
    return 0;
}

/* Values are drawn on the scale of the true ones. */
static json_t *draw_mask(uint8_t *pixels, const float *values, const float *truth, ls_pair size,
                         bool real) {
    float least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < size.h * size.w; i++) {
        least = fminf(least, truth[i]);
        most = fmaxf(most, truth[i]);
    }
    for (int64_t i = 0; i < size.h * size.w; i++)
        pixels[i] = real               ? shade_of(values[i], least, most)
                    : isnan(values[i]) ? LS_UNLABELLED_INDEX
                                       : (uint8_t)fminf(values[i], UINT8_MAX);
    return as_png(pixels, size, real ? LS_PNG_GREY : LS_PNG_INDEXES);
}

static int add_all(json_t *list, const ls_previews *previews, const ls_session *session,
                   ls_pool *pool, ls_error *err) {
    const ls_volumes *volumes = ls_volumes_of(session->problem.inference.dataset);
    bool real = session->settings.training.loss.answer == LS_REAL_VALUES;
    int64_t shown = volumes->channels == 3 && session->record.spread.divisor == UINT8_MAX ? 3 : 1;
    uint8_t *pixels;
    LS_TRY(LS_NEW(pixels, sizeof(picture), pool, err));
    for (int i = 0; i < LS_PREVIEWS && previews->places[i].size.h; i++) {
        const ls_preview *place = &previews->places[i];
        const float *truth = previews->pixels[i][0], *answer = previews->pixels[i][1];
        LS_TRY(draw_input(pixels, shown, place, session, pool, err));
        json_t *input = as_png(pixels, place->size, shown > 1 ? LS_PNG_COLOUR : LS_PNG_GREY);
        json_t *name = json_string(
            ls_pixel_place(volumes, false, place->sample, (ls_box){place->start, {{1, 1, 1}}}, 0)
                .text);
        json_t *true_mask = draw_mask(pixels, truth, truth, place->size, real);
        json_array_append_new(list, json_pack("{so? so so so}", "place", name, "input", input,
                                              "truth", true_mask, "predicted",
                                              draw_mask(pixels, answer, truth, place->size, real)));
    }
    return 0;
}

int ls_add_previews(json_t *summary, const ls_previews *previews, const ls_session *session,
                    ls_error *err) {
    ls_pool pool = {0};
    json_t *list = json_array();
    int status = add_all(list, previews, session, &pool, err);
    json_object_set_new(summary, "previews", list);
    ls_pool_free(&pool);
    return status;
}

static json_t *class_json(const ls_classes *classes, int64_t index) {
    return classes->names ? json_string(classes->names[index]) : json_sprintf("%" PRId64, index);
}

static json_t *mistake_json(const ls_mistake *mistake, const ls_session *session) {
    const ls_classes *classes = &session->classes;
    char name[2 * PATH_MAX];
    ls_dataset_name_sample(name, sizeof name, session->problem.inference.dataset, mistake->sample);
    if (classes->count)
        return json_pack("{so? so so sf}", "place", json_string(name), "truth",
                         class_json(classes, (int64_t)mistake->truth), "predicted",
                         class_json(classes, mistake->output), "probability", mistake->answer);
    return json_pack("{so? so* sf sf}", "place", json_string(name), "output",
                     session->network.outputs > 1 ? json_integer(mistake->output) : NULL, "truth",
                     mistake->truth, "predicted", mistake->answer);
}

void ls_add_mistakes(json_t *summary, const ls_mistakes *mistakes, const ls_session *session) {
    const ls_mistake_list *worst = &mistakes->worst;
    ls_shape size = mistakes->room->thumbnail;
    json_t *list = json_array();
    for (const ls_mistake *item = worst->items; item < worst->items + LS_MISTAKES && item->badness;
         item++) {
        json_t *described = mistake_json(item, session);
        if (size.c)
            json_object_set_new(described, "picture",
                                as_png(ls_picture_of(mistakes, worst, item),
                                       (ls_pair){size.h, size.w},
                                       size.c > 1 ? LS_PNG_COLOUR : LS_PNG_GREY));
        json_array_append_new(list, described);
    }
    json_object_set_new(summary, "mistakes", list);
}
