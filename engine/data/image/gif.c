/* gif.c: giflib, for the first frame. What that leaves of the screen is clear. */
#include <gif_lib.h>

#include "data/image/codec.h"

enum { COLOURS = 256 };

static int read_bytes(GifFileType *gif, GifByteType *bytes, int size) {
    return (int)ls_take_bytes(bytes, gif->UserData, size);
}

static int refuse(int code, ls_error *err) {
    const char *reason = code == D_GIF_ERR_READ_FAILED ? "it is cut off" : GifErrorString(code);
    return LS_ERROR(err, code == D_GIF_ERR_NOT_ENOUGH_MEM ? LOCKSTEP_NO_FIT : LOCKSTEP_BAD_INPUT,
                    "cannot decode this GIF: %s", reason ? reason : "it is damaged");
}

/* Sets `clear` if the extension names a transparent colour. */
static bool read_extension(int *clear, GifFileType *gif) {
    int code;
    GifByteType *block;
    GraphicsControlBlock control;
    if (!DGifGetExtension(gif, &code, &block)) return false;
    if (code == GRAPHICS_EXT_FUNC_CODE && block && DGifExtensionToGCB(*block, block + 1, &control))
        *clear = control.TransparentColor;
    while (block)
        if (!DGifGetExtensionNext(gif, &block)) return false;
    return true;
}

static int find_frame(ls_colour *palette, GifFileType *gif, ls_error *err) {
    int clear = NO_TRANSPARENT_COLOR;
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;) {
        if (!DGifGetRecordType(gif, &type) ||
            (type == EXTENSION_RECORD_TYPE && !read_extension(&clear, gif)))
            return refuse(gif->Error, err);
        if (type == TERMINATE_RECORD_TYPE) return refuse(D_GIF_ERR_NO_IMAG_DSCR, err);
    }
    if (!DGifGetImageHeader(gif)) return refuse(gif->Error, err);
    if (!gif->Image.Width || !gif->Image.Height) return refuse(D_GIF_ERR_IMAGE_DEFECT, err);
    const ColorMapObject *map = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    for (int i = 0; i < COLOURS; i++) {
        GifColorType colour = {(GifByteType)i, (GifByteType)i, (GifByteType)i};
        if (map) colour = i < map->ColorCount ? map->Colors[i] : (GifColorType){0};
        palette[i] =
            i == clear ? (ls_colour){0} : (ls_colour){colour.Red, colour.Green, colour.Blue, 255};
    }
    return 0;
}

static bool read_interlaced(uint8_t *indexes, GifFileType *gif) {
    static const int firsts[] = {0, 4, 2, 1}, steps[] = {8, 8, 4, 2};
    for (int pass = 0; pass < LS_COUNT(steps); pass++)
        for (int64_t y = firsts[pass]; y < gif->Image.Height; y += steps[pass])
            if (!DGifGetLine(gif, indexes + y * gif->Image.Width, gif->Image.Width)) return false;
    return true;
}

static int read_frame(ls_canvas *canvas, const ls_photo_facts *facts, const ls_colour *palette,
                      GifFileType *gif, ls_error *err) {
    const GifImageDesc *frame = &gif->Image;
    LS_TRY(ls_canvas_begin_whole(canvas, LS_COLOUR_PIXELS, facts, err));
    ls_colour *row = (ls_colour *)canvas->work;
    uint8_t *indexes = (uint8_t *)(row + facts->width);
    if (frame->Interlace && !read_interlaced(indexes, gif)) return refuse(gif->Error, err);
    for (int64_t y = 0; y < facts->height; y++) {
        memset(row, 0, (size_t)facts->width * sizeof *row);
        if (y >= frame->Top && y < frame->Top + frame->Height) {
            if (!frame->Interlace && !DGifGetLine(gif, indexes, frame->Width))
                return refuse(gif->Error, err);
            for (int64_t x = 0; x < frame->Width; x++)
                row[frame->Left + x] = palette[indexes[x]];
            if (frame->Interlace) indexes += frame->Width;
        }
        ls_canvas_put(canvas, y, row);
    }
    return 0;
}

static int run(ls_photo_facts *facts, ls_canvas *canvas, GifFileType *gif, ls_error *err) {
    ls_colour palette[COLOURS];
    LS_TRY(find_frame(palette, gif, err));
    const GifImageDesc *frame = &gif->Image;
    *facts = (ls_photo_facts){ls_max(gif->SHeight, frame->Top + frame->Height),
                              ls_max(gif->SWidth, frame->Left + frame->Width), .orientation = 1,
                              .grey = ls_all_grey(palette, COLOURS), .library = 64 * LS_KIB};
    facts->work = facts->width * (LS_SIZEOF(ls_colour) + (frame->Interlace ? frame->Height : 1));
    return canvas ? read_frame(canvas, facts, palette, gif, err) : 0;
}

int ls_read_gif(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    int code = 0;
    GifFileType *gif = DGifOpen(&photo, read_bytes, &code);
    if (!gif) return refuse(code, err);
    int status = run(facts, canvas, gif, err);
    (void)DGifCloseFile(gif, &code); /* it has no file of its own to fail on */
    return status;
}
