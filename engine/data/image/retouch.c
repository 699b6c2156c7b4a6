#include "data/image/retouch.h"

#include <math.h>
#include <string.h>

enum { LEVELS = 256, WHITE = LEVELS - 1 };

static inline uint8_t level_of(float value) {
    int level = (int)value;
    return (uint8_t)(level < 0 ? 0 : level > WHITE ? WHITE : level);
}

static inline uint8_t blended(int from, int to, float factor) {
    return level_of((float)from + factor * (float)(to - from));
}

static inline int grey_of(const uint8_t *pixel) {
    return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
}

/* ---- Level by level ---- */

/* For every `step`th value from `first`. */
static void look_up(const ls_picture *picture, const uint8_t *table, int64_t first, int64_t step) {
    uint8_t *pixels = picture->pixels;
    for (int64_t i = first, end = ls_picture_bytes(picture); i < end; i += step)
        pixels[i] = table[pixels[i]];
}

static void blend_with_level(const ls_picture *picture, int level, double factor) {
    uint8_t table[LEVELS];
    for (int i = 0; i < LEVELS; i++)
        table[i] = blended(level, i, (float)factor);
    look_up(picture, table, 0, 1);
}

void ls_brighten(const ls_picture *picture, double amount) {
    blend_with_level(picture, 0, amount);
}

void ls_change_contrast(const ls_picture *picture, double amount) {
    int64_t sum = 0, count = picture->height * picture->width;
    for (int64_t i = 0; i < count; i++)
        sum += picture->channels == 1 ? picture->pixels[i] : grey_of(picture->pixels + 3 * i);
    blend_with_level(picture, (int)lround((double)sum / (double)count), amount);
}

void ls_posterize(const ls_picture *picture, double amount) {
    uint8_t table[LEVELS];
    for (int i = 0; i < LEVELS; i++)
        table[i] = (uint8_t)(i & WHITE << (8 - (int)amount));
    look_up(picture, table, 0, 1);
}

void ls_solarize(const ls_picture *picture, double amount) {
    uint8_t table[LEVELS];
    for (int i = 0; i < LEVELS; i++)
        table[i] = (uint8_t)(i < amount ? i : WHITE - i);
    look_up(picture, table, 0, 1);
}

typedef struct {
    int64_t counts[LEVELS];
    int darkest, lightest;
} histogram;

static void count_levels(histogram *found, const ls_picture *picture, int64_t channel) {
    *found = (histogram){.lightest = WHITE};
    for (int64_t i = channel, end = ls_picture_bytes(picture); i < end; i += picture->channels)
        found->counts[picture->pixels[i]]++;
    while (found->darkest < WHITE && !found->counts[found->darkest])
        found->darkest++;
    while (found->lightest > 0 && !found->counts[found->lightest])
        found->lightest--;
}

void ls_stretch_contrast(const ls_picture *picture, double amount) {
    (void)amount;
    for (int64_t c = 0; c < picture->channels; c++) {
        histogram found;
        count_levels(&found, picture, c);
        if (found.lightest <= found.darkest) continue;
        uint8_t table[LEVELS] = {0};
        for (int i = found.darkest; i <= found.lightest; i++)
            table[i] = (uint8_t)((i - found.darkest) * WHITE / (found.lightest - found.darkest));
        look_up(picture, table, c, picture->channels);
    }
}

void ls_equalize(const ls_picture *picture, double amount) {
    (void)amount;
    for (int64_t c = 0; c < picture->channels; c++) {
        histogram found;
        count_levels(&found, picture, c);
        int64_t step = (picture->height * picture->width - found.counts[found.lightest]) / WHITE;
        if (!step) continue;
        uint8_t table[LEVELS];
        for (int64_t i = 0, darker = step / 2; i < LEVELS; darker += found.counts[i++])
            table[i] = (uint8_t)ls_min(darker / step, WHITE);
        look_up(picture, table, c, picture->channels);
    }
}

/* ---- Pixel by pixel ---- */

void ls_saturate(const ls_picture *picture, double amount) {
    uint8_t *end = picture->pixels + ls_picture_bytes(picture);
    for (uint8_t *pixel = picture->pixels; picture->channels == 3 && pixel < end; pixel += 3) {
        int grey = grey_of(pixel);
        for (int c = 0; c < 3; c++)
            pixel[c] = blended(grey, pixel[c], (float)amount);
    }
}

/* The hue is kept in sixths of the circle times the chroma, which spares a division. The lightest
 * and darkest of a pixel's values stay as they are. */
void ls_turn_hue(const ls_picture *picture, double amount) {
    float sixths = (float)(6 * (amount - floor(amount)));
    uint8_t *end = picture->pixels + ls_picture_bytes(picture);
    for (uint8_t *pixel = picture->pixels; picture->channels == 3 && pixel < end; pixel += 3) {
        int64_t red = pixel[0], green = pixel[1], blue = pixel[2];
        int64_t most = ls_max(red, ls_max(green, blue));
        int64_t chroma = most - ls_min(red, ls_min(green, blue));
        int64_t hue = most == red     ? green - blue
                      : most == green ? 2 * chroma + blue - red
                                      : 4 * chroma + red - green;
        hue += (int64_t)(sixths * (float)chroma +
                         0.5F); // NOLINT(bugprone-incorrect-roundings): never negative
        for (int c = 0; c < 3; c++) {
            int64_t at = hue + (5 - 2 * c) * chroma;
            at -= at >= 12 * chroma ? 12 * chroma : at >= 6 * chroma ? 6 * chroma : 0;
            pixel[c] = (uint8_t)(most - ls_max(0, ls_min(chroma, ls_min(at, 4 * chroma - at))));
        }
    }
}

/* ---- From neighbours ---- */

/* Away from the picture as Pillow's SMOOTH leaves it, which spares the border. */
void ls_sharpen(const ls_picture *picture, double amount) {
    int64_t step = picture->channels, pitch = picture->width * step;
    const uint8_t *from =
        memcpy(picture->spare, picture->pixels, (size_t)ls_picture_bytes(picture));
    uint8_t *to = picture->pixels;
    for (int64_t y = 1; y < picture->height - 1; y++)
        for (int64_t i = y * pitch + step; i < (y + 1) * pitch - step; i++) {
            int sum = 4 * from[i];
            for (int64_t at = i - pitch; at <= i + pitch; at += pitch)
                sum += from[at - step] + from[at] + from[at + step];
            to[i] = blended((sum + 6) / 13, from[i], (float)amount);
        }
}

/* The place of a pixel's source, as x * `along` + y * `down` + `start`. Centres lie at halves. */
typedef struct {
    double along, down, start;
} source_line;

static inline void sample_at(uint8_t *pixel, const ls_picture *picture, double x, double y) {
    enum { BITS = 11, WHOLE = 1 << BITS };
    int64_t step = picture->channels, pitch = picture->width * step;
    int64_t fine_x = (int64_t)((x + 0.5) * WHOLE), fine_y = (int64_t)((y + 0.5) * WHOLE);
    int64_t right = fine_x >> BITS, lower = fine_y >> BITS;
    int of_right = (int)(fine_x % WHOLE), of_lower = (int)(fine_y % WHOLE);
    const uint8_t *above = picture->spare + ls_max(lower - 1, 0) * pitch,
                  *below = picture->spare + ls_min(lower, picture->height - 1) * pitch;
    int64_t one = ls_max(right - 1, 0) * step, other = ls_min(right, picture->width - 1) * step;
    for (int64_t c = 0; c < step; c++) {
        int top = above[one + c] * (WHOLE - of_right) + above[other + c] * of_right;
        int bottom = below[one + c] * (WHOLE - of_right) + below[other + c] * of_right;
        pixel[c] = (uint8_t)((top * (WHOLE - of_lower) + bottom * of_lower + WHOLE * WHOLE / 2) >>
                             2 * BITS);
    }
}

static void transform(const ls_picture *original, source_line for_x, source_line for_y) {
    const ls_picture picture = *original;
    memcpy(picture.spare, picture.pixels, (size_t)ls_picture_bytes(&picture));
    uint8_t *pixel = memset(picture.pixels, 0, (size_t)ls_picture_bytes(&picture));
    for (int64_t row = 0; row < picture.height; row++)
        for (int64_t column = 0; column < picture.width; column++, pixel += picture.channels) {
            double along = (double)column + 0.5, down = (double)row + 0.5;
            double x = for_x.along * along + for_x.down * down + for_x.start;
            double y = for_y.along * along + for_y.down * down + for_y.start;
            if (x >= 0 && x < (double)picture.width && y >= 0 && y < (double)picture.height)
                sample_at(pixel, &picture, x, y);
        }
}

void ls_shear_rows(const ls_picture *picture, double amount) {
    transform(picture, (source_line){1, amount, 0}, (source_line){0, 1, 0});
}

void ls_shear_columns(const ls_picture *picture, double amount) {
    transform(picture, (source_line){1, 0, 0}, (source_line){amount, 1, 0});
}

void ls_shift_across(const ls_picture *picture, double amount) {
    transform(picture, (source_line){1, 0, -trunc(amount)}, (source_line){0, 1, 0});
}

void ls_shift_down(const ls_picture *picture, double amount) {
    transform(picture, (source_line){1, 0, 0}, (source_line){0, 1, -trunc(amount)});
}

/* A quarter turn is exact, as rounding leaves its cosine 0. */
void ls_rotate(const ls_picture *picture, double amount) {
    double sine = sin(amount * M_PI / 180), cosine = rint(cos(amount * M_PI / 180) * 1e15) / 1e15;
    double x = (double)picture->width / 2, y = (double)picture->height / 2;
    transform(picture, (source_line){cosine, -sine, x - cosine * x + sine * y},
              (source_line){sine, cosine, y - sine * x - cosine * y});
}
