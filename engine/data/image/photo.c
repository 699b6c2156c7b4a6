#include "data/image/photo.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/image/codec.h"

/* A decoder's own shrinking is a cruder filter, so it must leave this much for ours to do. */
#define LEAST_STEP 2.0

static uint32_t exif_number(const uint8_t *tiff, int64_t at, int bytes) {
    uint32_t number = 0;
    for (int i = 0; i < bytes; i++)
        number = number << 8 | tiff[at + (*tiff == 'M' ? i : bytes - 1 - i)];
    return number;
}

int ls_exif_orientation(const uint8_t *tiff, int64_t size) {
    enum { ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
    if (size < 8) return 1;
    int64_t directory = exif_number(tiff, 4, 4);
    int64_t entries = directory + 2 <= size ? exif_number(tiff, directory, 2) : 0;
    for (int64_t at = directory + 2; entries-- && at + ENTRY_BYTES <= size; at += ENTRY_BYTES) {
        uint32_t value = exif_number(tiff, at + 8, 2);
        if (exif_number(tiff, at, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return 1;
}

static bool starts_with(ls_photo photo, const char *signature) {
    size_t length = strlen(signature);
    return photo.size >= (int64_t)length && !memcmp(photo.bytes, signature, length);
}

/* The bytes decide the format, since names often lie. */
static int run_codec(ls_photo_facts *facts, ls_image *image, ls_buffer *pixels, ls_region *region,
                     ls_photo photo, ls_error *err) {
    int status;
    if (starts_with(photo, "\xff\xd8"))
        status = ls_read_jpeg(facts, image, pixels, region, photo, err);
    else if (starts_with(photo, "\x89PNG"))
        status = ls_read_png(facts, image, pixels, region, photo, err);
    else
        status = LS_REFUSE(err, photo.size ? "not a JPEG or PNG image" : "the image is empty");
    if (!status && facts->height * facts->width > LS_MOST_PIXELS)
        status = LS_REFUSE(err, "claims %" PRId64 " by %" PRId64 " pixels, over the limit of 2^28",
                           facts->width, facts->height);
    if (status == LOCKSTEP_BAD_INPUT)
        ls_append(err->message, sizeof err->message, "; replace it, or set bad_files=skip");
    return status;
}

int ls_photo_describe(ls_photo_facts *facts, ls_photo photo, ls_error *err) {
    return run_codec(facts, NULL, NULL, NULL, photo, err);
}

int ls_photo_check(ls_photo_decoder *decoder, ls_photo photo, ls_error *err) {
    ls_photo_facts facts;
    ls_image image;
    LS_TRY(ls_photo_describe(&facts, photo, err));
    int shrink = facts.shrinks ? 8 : 1;
    ls_region all = {{0, ls_ceil_div(facts.height, shrink)},
                     {0, ls_ceil_div(facts.width, shrink)},
                     shrink,
                     .channels = 1};
    return run_codec(&facts, &image, &decoder->pixels, &all, photo, err);
}

static int shrink_for(const ls_photo_facts *facts, double step) {
    int shrink = 1;
    while (facts->shrinks && shrink < 8 && step >= 2 * shrink * LEAST_STEP)
        shrink *= 2;
    return shrink;
}

int64_t ls_photo_pixel_bytes(const ls_photo_facts *facts, ls_shape shape) {
    /* A JPEG's region shrinks until its shorter side is under 2 * LEAST_STEP of the sample's. */
    int64_t pixels = facts->height * facts->width, side = ls_max(shape.h, shape.w) + 16;
    int64_t unshrunk = (int64_t)(8 * LEAST_STEP * LEAST_STEP) * side * side;
    if (facts->shrinks) pixels = ls_min(pixels, ls_max(unshrunk, pixels / 64 + 8192));
    /* CMYK has four channels, and a photo that is turned needs room for the sample too. */
    return 4 * pixels + ls_sample_elements(shape);
}

static ls_extent mirrored(ls_extent extent, int64_t length) {
    double end = (double)length;
    return (ls_extent){end - extent.start - (double)extent.count * extent.step, extent.step,
                       end - extent.most, end - extent.least, extent.count};
}

static ls_extent scaled(ls_extent extent, int shrink) {
    return (ls_extent){extent.start / shrink, extent.step / shrink, extent.least / shrink,
                       extent.most / shrink, extent.count};
}

/* The same extent, in an image of only these pixels. */
static ls_extent within(ls_extent extent, ls_span span) {
    double first = (double)span.first;
    return (ls_extent){extent.start - first, extent.step, fmax(extent.least - first, 0),
                       fmin(extent.most, (double)span.end) - first, extent.count};
}

/* To stand upright, stored rows and columns are reversed as this says, and then swapped. */
typedef struct {
    bool rows, columns, swapped;
} turning;

static turning turning_of(int orientation) {
    return (turning){orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
                     orientation == 2 || orientation == 3 || orientation >= 7, orientation >= 5};
}

static ls_frame stored_frame(const ls_photo_facts *facts, const ls_framing *framing,
                             const uint64_t *key) {
    turning turn = turning_of(facts->orientation);
    ls_frame frame = turn.swapped ? ls_frame_for(framing, facts->width, facts->height, key)
                                  : ls_frame_for(framing, facts->height, facts->width, key);
    if (turn.swapped) frame = (ls_frame){frame.columns, frame.rows};
    if (turn.rows) frame.rows = mirrored(frame.rows, facts->height);
    if (turn.columns) frame.columns = mirrored(frame.columns, facts->width);
    return frame;
}

static void stand_upright(uint8_t *sample, const uint8_t *stored, const ls_frame *frame,
                          int64_t channels, turning turn) {
    int64_t height = frame->rows.count, width = frame->columns.count;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++) {
            int64_t row = turn.rows ? height - 1 - y : y, column = turn.columns ? width - 1 - x : x;
            int64_t to = turn.swapped ? column * height + row : row * width + column;
            for (int64_t c = 0; c < channels; c++)
                sample[to * channels + c] = *stored++;
        }
}

int ls_photo_decode(uint8_t *sample, ls_photo_decoder *decoder, ls_resampler *resampler,
                    ls_photo photo, const ls_framing *framing, const uint64_t *key, ls_error *err) {
    ls_photo_facts facts;
    LS_TRY(ls_photo_describe(&facts, photo, err));
    ls_frame frame = stored_frame(&facts, framing, key);
    int shrink = shrink_for(&facts, fmin(frame.rows.step, frame.columns.step));
    frame = (ls_frame){scaled(frame.rows, shrink), scaled(frame.columns, shrink)};
    ls_region region = {ls_extent_reach(&frame.rows), ls_extent_reach(&frame.columns), shrink,
                        (int)framing->shape.c};
    ls_image image;
    LS_TRY(run_codec(&facts, &image, &decoder->pixels, &region, photo, err));
    frame = (ls_frame){within(frame.rows, region.rows), within(frame.columns, region.columns)};
    if (facts.orientation == 1) return ls_resample(sample, resampler, &image, &frame, err);

    int64_t used = image.height * image.stride;
    LS_TRY(ls_buffer_reserve(&decoder->pixels, used + ls_sample_elements(framing->shape), err));
    image.pixels = (uint8_t *)decoder->pixels.bytes;
    uint8_t *stored = (uint8_t *)decoder->pixels.bytes + used;
    LS_TRY(ls_resample(stored, resampler, &image, &frame, err));
    stand_upright(sample, stored, &frame, image.channels, turning_of(facts.orientation));
    return 0;
}
