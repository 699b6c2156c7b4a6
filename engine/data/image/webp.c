/* webp.c: libwebp, for a still image or the first frame of an animation. */
#include <webp/decode.h>
#include <webp/demux.h>

#include "data/image/codec.h"

static int refuse(bool cut_off, ls_error *err) {
    return LS_REFUSE(err, "cannot decode this WebP: it is %s", cut_off ? "cut off" : "damaged");
}

static int orientation_of(const WebPDemuxer *file) {
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(file, "EXIF", 1, &exif)) return 1;
    int orientation = ls_exif_orientation(exif.chunk.bytes, (int64_t)exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

/* A frame may cover only a part of the image, whose rest is clear. */
static int read_frame(ls_canvas *canvas, const ls_photo_facts *facts, const WebPIterator *frame,
                      ls_error *err) {
    bool covers = frame->width == facts->width && frame->height == facts->height;
    ls_pixel_form form = {3, .alpha = frame->has_alpha || !covers ? LS_STRAIGHT_ALPHA : LS_OPAQUE};
    LS_TRY(ls_canvas_begin_whole(canvas, form, facts, err));
    if (!covers) memset(canvas->work, 0, (size_t)facts->work);
    int64_t stride = facts->width * ls_pixel_bytes(form);
    int64_t start = frame->y_offset * stride + frame->x_offset * ls_pixel_bytes(form);
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return LS_FAIL(err, "libwebp is not the version that Lockstep was built with; build again");
    config.output.colorspace = form.alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){canvas->work + start, (int)stride, (size_t)(facts->work - start)};
    VP8StatusCode status = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to decode a WebP");
    if (status != VP8_STATUS_OK) return refuse(status == VP8_STATUS_NOT_ENOUGH_DATA, err);
    for (int64_t y = 0; y < facts->height; y++)
        ls_canvas_put(canvas, y, canvas->work + y * stride);
    return 0;
}

static int run(ls_photo_facts *facts, ls_canvas *canvas, const WebPDemuxer *file,
               const WebPIterator *frame, ls_error *err) {
    enum { LOSSY = 1 };
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(frame->fragment.bytes, frame->fragment.size, &features) != VP8_STATUS_OK)
        return refuse(false, err);
    *facts = (ls_photo_facts){WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                              WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH),
                              .orientation = orientation_of(file)};
    facts->work = 4 * facts->height * facts->width;
    /* It keeps all of a lossless image, as the alpha of a lossy one is, with its transforms. */
    bool keeps_all = features.format != LOSSY || frame->has_alpha;
    facts->library = LS_MIB + 256 * facts->width + (keeps_all ? facts->work * 3 / 2 : 0);
    return canvas ? read_frame(canvas, facts, frame, err) : 0;
}

int ls_read_webp(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    WebPData data = {photo.bytes, (size_t)photo.size};
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    WebPIterator frame = {0};
    WebPDemuxer *file = WebPDemuxPartial(&data, &state);
    int status = state == WEBP_DEMUX_DONE && WebPDemuxGetFrame(file, 1, &frame)
                     ? run(facts, canvas, file, &frame, err)
                     : refuse(state != WEBP_DEMUX_PARSE_ERROR && state != WEBP_DEMUX_DONE, err);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(file);
    return status;
}
