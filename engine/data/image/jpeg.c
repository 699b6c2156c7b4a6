/* jpeg.c: libjpeg-turbo, made to decode only the region that a sample shows. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "data/image/codec.h"

enum { MOST_SCANS = 500, EXIF_PREFIX = 6 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    ls_error *err;
} session;

static void give_up(j_common_ptr jpeg) {
    session *self = (session *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    bool memory = jpeg->err->msg_code == JERR_OUT_OF_MEMORY;
    ls_error_set(self->err, memory ? LOCKSTEP_NO_FIT : LOCKSTEP_BAD_INPUT,
                 "cannot decode this JPEG: %s", reason);
    longjmp(self->escape, 1);
}

/* Where data ends early, the library would make up grey. Lesser faults are let pass. */
static void on_warning(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) give_up(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    session *self = (session *)jpeg;
    if (self->jpeg.input_scan_number <= MOST_SCANS) return;
    ls_error_set(self->err, LOCKSTEP_BAD_INPUT, "this JPEG has over %d scans", MOST_SCANS);
    longjmp(self->escape, 1);
}

/* Colour that is subsampled alike along both axes is shrunk that much less, and loses nothing. */
static int coarseness_of(const struct jpeg_decompress_struct *jpeg) {
    int most = 1;
    for (int c = 0; c < jpeg->num_components; c++) {
        int across = jpeg->max_h_samp_factor / jpeg->comp_info[c].h_samp_factor;
        int down = jpeg->max_v_samp_factor / jpeg->comp_info[c].v_samp_factor;
        if (across != down) most = (int)ls_max(most, ls_max(across, down));
    }
    return most;
}

/* Several scans make it keep every coefficient. Otherwise it keeps a few rows of blocks. */
static int64_t library_bytes(struct jpeg_decompress_struct *jpeg) {
    int64_t width = (int64_t)jpeg->image_width + 32, blocks = 0;
    for (int c = 0; jpeg_has_multiple_scans(jpeg) && c < jpeg->num_components; c++)
        blocks += ((int64_t)jpeg->comp_info[c].width_in_blocks + MAX_SAMP_FACTOR) *
                  (jpeg->comp_info[c].height_in_blocks + MAX_SAMP_FACTOR);
    return 128 * LS_KIB + 128 * width * jpeg->num_components + blocks * LS_SIZEOF(JBLOCK);
}

static void read_header(ls_photo_facts *facts, struct jpeg_decompress_struct *jpeg) {
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    *facts = (ls_photo_facts){jpeg->image_height, jpeg->image_width,
                              .orientation = 1,   .grey = jpeg->num_components == 1,
                              .shrinks = true,    .coarseness = coarseness_of(jpeg)};
    facts->library = library_bytes(jpeg);
    facts->work = 4 * facts->width;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        facts->library += marker->data_length;
        if (marker->data_length > EXIF_PREFIX && !memcmp(marker->data, "Exif\0", EXIF_PREFIX))
            facts->orientation = ls_exif_orientation(marker->data, marker->data_length);
    }
}

/* In place. The inks are stored inverted, as Adobe's programs write them. */
static void convert_inks(uint8_t *row, int64_t width) {
    for (int64_t x = 0; x < width; x++) {
        unsigned black = row[4 * x + 3];
        for (int c = 0; c < 3; c++)
            row[3 * x + c] = (uint8_t)((row[4 * x + c] * black + 127) / 255);
    }
}

static int read_region(ls_canvas *canvas, int64_t work_bytes, session *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    bool inks = jpeg->num_components == 4;
    jpeg->out_color_space = inks ? JCS_CMYK : canvas->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg->scale_denom = (unsigned)canvas->shrink;
    jpeg_start_decompress(jpeg);
    /* Colour at a region's edge is interpolated from what lies beyond it. */
    JDIMENSION left = (JDIMENSION)ls_max(canvas->columns.first - 2, 0);
    JDIMENSION width = (JDIMENSION)ls_min(canvas->columns.end + 2, jpeg->output_width) - left;
    if (width >= 16) {
        jpeg_crop_scanline(jpeg, &left, &width);
    } else {
        left = 0;
        width = jpeg->output_width;
    }
    ls_pixel_form form = {.colours = inks ? 3 : canvas->channels};
    LS_TRY(ls_canvas_begin(canvas, form, canvas->rows, (ls_span){left, left + width}, work_bytes,
                           self->err));
    jpeg_skip_scanlines(jpeg, (JDIMENSION)canvas->rows.first);
    for (int64_t y = canvas->rows.first; y < canvas->rows.end; y++) {
        jpeg_read_scanlines(jpeg, &canvas->work, 1);
        if (inks) convert_inks(canvas->work, width);
        ls_canvas_put(canvas, y, canvas->work);
    }
    return 0;
}

/* A file that is cut off below the region is broken too. One that ends as it should is not. */
static void check_rest(struct jpeg_decompress_struct *jpeg, uint8_t *spare_row) {
    if (memmem(jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer, "\xff\xd9", 2)) return;
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &spare_row, 1);
}

static int run(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, session *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (setjmp(self->escape)) return self->err->status;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &self->progress;
    jpeg_mem_src(jpeg, photo.bytes, (unsigned long)photo.size);
    read_header(facts, jpeg);
    if (!canvas) return 0;
    LS_TRY(read_region(canvas, facts->work, self));
    check_rest(jpeg, canvas->work);
    return 0;
}

int ls_read_jpeg(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    session self = {.progress.progress_monitor = limit_scans, .err = err};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = give_up;
    self.errors.emit_message = on_warning;
    int status = run(facts, canvas, photo, &self);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
