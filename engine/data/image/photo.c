#include "data/image/photo.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/image/codec.h"
#include "data/image/formats.h"

/* A decoder shrinks by plain averages, and does not smooth colour as it does at full size. To stay
 * within 4 levels of Pillow, it leaves our filter this many of its pixels to a step, and as many
 * again of the photo's own. */
#define LEAST_STEP 4.0
enum { LONGEST_SIDE = 1 << 20 };

static uint32_t exif_number(const uint8_t *tiff, int64_t at, int bytes) {
    uint32_t number = 0;
    for (int i = 0; i < bytes; i++)
        number = number << 8 | tiff[at + (*tiff == 'M' ? i : bytes - 1 - i)];
    return number;
}

int ls_exif_orientation(const uint8_t *exif, int64_t size) {
    enum { PREFIX_BYTES = 6, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
    bool prefixed = size >= PREFIX_BYTES && !memcmp(exif, "Exif\0", PREFIX_BYTES);
    const uint8_t *tiff = prefixed ? exif + PREFIX_BYTES : exif;
    size -= tiff - exif;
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

static int check_size(const ls_photo_facts *facts, ls_error *err) {
    int64_t pixels = ls_times(facts->height, facts->width);
    if (pixels > 0 && pixels <= LS_MOST_PIXELS &&
        ls_max(facts->height, facts->width) <= LONGEST_SIDE)
        return 0;
    return LS_REFUSE(err, "claims %" PRId64 " by %" PRId64 " pixels%s", facts->width, facts->height,
                     pixels > 0 ? ", over the limit of 2^28 in all or 2^20 to a side" : "");
}

static int run_codec(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    static ls_codec *const codecs[] = {
        [LS_JPEG] = ls_read_jpeg, [LS_PNG] = ls_read_png, [LS_TIFF] = ls_read_tiff,
        [LS_WEBP] = ls_read_webp, [LS_GIF] = ls_read_gif, [LS_BMP] = ls_read_bmp};
    _Static_assert(LS_COUNT(codecs) == LS_UNREAD_FORMAT, "add a row for the new decoder");
    ls_image_format format = ls_image_format_of(photo.bytes, photo.size);
    int status;
    if (format.decoder != LS_UNREAD_FORMAT)
        status = codecs[format.decoder](facts, canvas, photo, err);
    else if (format.name)
        status = LS_REFUSE(err, "its format is %s, not " LS_PHOTO_FORMATS, format.name);
    else
        status =
            LS_REFUSE(err, photo.size ? "not a " LS_PHOTO_FORMATS " image" : "the image is empty");
    if (!status) status = check_size(facts, err);
    if (status == LOCKSTEP_BAD_INPUT)
        ls_append(err->message, sizeof err->message, "; %s it, or set bad_files=skip",
                  format.name && format.decoder == LS_UNREAD_FORMAT ? "convert" : "replace");
    return status;
}

int ls_photo_describe(ls_photo_facts *facts, ls_photo photo, ls_error *err) {
    return run_codec(facts, NULL, photo, err);
}

int ls_photo_check(ls_photo_decoder *decoder, ls_photo photo, ls_error *err) {
    ls_photo_facts facts;
    LS_TRY(ls_photo_describe(&facts, photo, err));
    int shrink = facts.shrinks ? 8 : 1;
    ls_canvas all = {{0, ls_ceil_div(facts.height, shrink)},
                     {0, ls_ceil_div(facts.width, shrink)},
                     shrink,
                     .channels = 1,
                     .memory = &decoder->pixels};
    return run_codec(&facts, &all, photo, err);
}

static int shrink_for(const ls_photo_facts *facts, double step) {
    int shrink = 1;
    while (facts->shrinks && shrink < 8 &&
           step >= (2 * shrink * facts->coarseness + 1) * LEAST_STEP)
        shrink *= 2;
    return shrink;
}

int64_t ls_photo_pixel_bytes(int64_t pixels, int64_t side, bool deep, ls_shape shape) {
    /* One row of the sample draws on two steps' worth of rows. A photo that is turned, or has
     * another depth, needs room for the sample too. */
    int64_t held = ls_min(pixels, 2 * pixels / ls_min(shape.h, shape.w) + 3 * side);
    return ((held * shape.c + ls_sample_elements(shape)) << deep) + 16;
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

static void copy_value(void *to, int64_t at, bool deep, const ls_canvas *canvas, int64_t index) {
    uint32_t value = canvas->form.deep ? ((const uint16_t *)canvas->sample)[index]
                                       : canvas->sample[index] * 257U;
    if (deep)
        ((uint16_t *)to)[at] = (uint16_t)value;
    else
        ((uint8_t *)to)[at] = (uint8_t)((value + 128) / 257);
}

static void stand_upright(void *sample, bool deep, const ls_canvas *canvas, turning turn) {
    int64_t height = canvas->frame.rows.count, width = canvas->frame.columns.count;
    int64_t channels = canvas->channels, index = 0;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++) {
            int64_t row = turn.rows ? height - 1 - y : y, column = turn.columns ? width - 1 - x : x;
            int64_t to = turn.swapped ? column * height + row : row * width + column;
            for (int64_t c = 0; c < channels; c++)
                copy_value(sample, to * channels + c, deep, canvas, index++);
        }
}

int ls_photo_decode(void *sample, bool deep, ls_photo_decoder *decoder, ls_resampler *resampler,
                    ls_photo photo, const ls_framing *framing, const uint64_t *key, ls_error *err) {
    ls_photo_facts facts;
    LS_TRY(ls_photo_describe(&facts, photo, err));
    ls_frame frame = stored_frame(&facts, framing, key);
    int shrink = shrink_for(&facts, fmin(frame.rows.step, frame.columns.step));
    frame = (ls_frame){scaled(frame.rows, shrink), scaled(frame.columns, shrink)};
    bool direct = facts.orientation == 1 && facts.deep == deep;
    ls_canvas canvas = {ls_extent_reach(&frame.rows),
                        ls_extent_reach(&frame.columns),
                        shrink,
                        (int)framing->shape.c,
                        &decoder->pixels,
                        resampler,
                        frame,
                        .sample = direct ? sample : NULL};
    LS_TRY(run_codec(&facts, &canvas, photo, err));
    if (!direct) stand_upright(sample, deep, &canvas, turning_of(facts.orientation));
    return 0;
}
