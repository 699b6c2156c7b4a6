#include "data/volume/raster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "data/image/formats.h"
#include "data/volume/mask_png.h"
#include "data/volume/tiff_stack.h"

ls_phrase ls_raster_dims_text(const ls_raster *raster) {
    return ls_sizes_text(raster->dims, raster->rank);
}

ls_raster_name ls_name_of_raster(const ls_raster *raster) {
    ls_raster_name name = {""};
    ls_append(name.text, sizeof name.text, "%s%s%s", raster->path, raster->array ? ":" : "",
              raster->array ? raster->array->name : "");
    return name;
}

int64_t ls_brick_bytes(const ls_raster *raster) {
    return ls_times(raster->element.bytes, ls_times_all(raster->brick, raster->rank));
}

int64_t ls_brick_count(const ls_raster *raster) {
    int64_t count = 1;
    for (int axis = 0; axis < raster->rank; axis++)
        count = ls_times(count, ls_ceil_div(raster->dims[axis], raster->brick[axis]));
    return count;
}

void ls_grow_bricks(ls_raster *raster, int64_t least_bytes) {
    for (int axis = raster->rank - 1; axis >= 0; axis--) {
        int64_t times = ls_ceil_div(least_bytes, ls_brick_bytes(raster));
        raster->brick[axis] = ls_min(ls_times(raster->brick[axis], times), raster->dims[axis]);
    }
}

void ls_describe_array(ls_raster *raster, const ls_array_facts *array) {
    raster->container = LS_IN_HDF5;
    raster->array = array;
    raster->element = ls_array_row_form(array).element;
    raster->rank = array->rank;
    raster->channel_axis = LS_NO_AXIS;
    for (int axis = 0; axis < array->rank; axis++) {
        raster->dims[axis] = array->dims[axis];
        raster->brick[axis] = ls_min(ls_max(array->chunk[axis], 1), array->dims[axis]);
    }
    raster->compressed = array->filtered;
    raster->library_bytes = ls_array_library_bytes(array);
}

/* ---- Photos ---- */

/* Masks cannot be skipped without their images, so that remedy is left out. */
static int refuse_photo(const ls_raster *raster, ls_error *err) {
    char *remedy = strstr(err->message, ", or set bad_files");
    if (remedy) *remedy = '\0';
    ls_error_place(err, "%s", raster->path);
    return err->status;
}

/* A mask is read as one grey plane, and amounts in colour as any photo is. */
static int describe_photo(ls_raster *raster, ls_photo photo, ls_raster_use use, ls_error *err) {
    ls_photo_facts facts;
    if (ls_photo_describe(&facts, photo, err)) return refuse_photo(raster, err);
    bool is_mask = use == LS_HOLDS_LABELS || (use == LS_HOLDS_AMOUNTS && facts.grey);
    bool turned = facts.orientation >= 5;
    raster->turned = facts.orientation > 1;
    ls_shape shape = {1, turned ? facts.width : facts.height, turned ? facts.height : facts.width,
                      3};
    raster->container = LS_IN_PHOTO;
    raster->element = (ls_element){LS_UNSIGNED, facts.deep ? 2 : 1};
    raster->rank = is_mask ? 2 : 3;
    raster->channel_axis = is_mask ? LS_NO_AXIS : 2;
    memcpy(raster->dims, (int64_t[]){shape.h, shape.w, facts.grey ? 1 : 3}, 3 * sizeof(int64_t));
    int64_t side = ls_max(shape.h, shape.w);
    raster->library_bytes = facts.library + facts.work + ls_resampler_bytes(side, shape) +
                            ls_photo_pixel_bytes(shape.h * shape.w, side, facts.deep, shape) +
                            (is_mask ? 3 * shape.h * shape.w * raster->element.bytes : 0);
    return 0;
}

static int describe_mapped(ls_raster *raster, ls_photo photo, ls_raster_use use,
                           ls_palette *palette, ls_pool *pool, ls_error *err) {
    ls_decoder_kind kind = ls_image_format_of(photo.bytes, photo.size).decoder;
    raster->compressed = true;
    if (kind == LS_TIFF) return ls_describe_tiff_stack(raster, pool, err);
    if (photo.size > LS_LARGEST_ROW)
        return LS_REFUSE(err,
                         "%s: larger than the limit of %s for a photo; save it as TIFF or HDF5",
                         raster->path, ls_bytes_text(LS_LARGEST_ROW).text);
    LS_TRY(describe_photo(raster, photo, use, err));
    if (raster->rank == 2 && kind == LS_PNG && !raster->turned)
        LS_TRY(ls_describe_mask_png(raster, palette, err));
    raster->thresholded = use == LS_HOLDS_LABELS && kind == LS_JPEG;
    memcpy(raster->brick, raster->dims, sizeof raster->brick);
    raster->library_bytes += photo.size;
    return 0;
}

static int cannot_read(const char *path, ls_error *err) {
    return LS_REFUSE(err, "%s: cannot read: %s; check the path and its permissions", path,
                     strerror(errno));
}

/* Mapped, so that only the header is read. */
int ls_describe_image_file(ls_raster *raster, ls_raster_use use, ls_palette *palette, ls_pool *pool,
                           ls_error *err) {
    int fd = open(raster->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return cannot_read(raster->path, err);
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    int status = bytes != MAP_FAILED ? 0
                 : size              ? cannot_read(raster->path, err)
                        : LS_REFUSE(err, "%s: the file is empty; copy it again", raster->path);
    close(fd);
    LS_TRY(status);
    status = describe_mapped(raster, (ls_photo){bytes, size}, use, palette, pool, err);
    munmap(bytes, (size_t)size);
    return status;
}

static int read_file(ls_photo *photo, ls_buffer *buffer, const char *path, ls_error *err) {
    FILE *file = fopen(path, "rbe");
    struct stat info;
    int status = !file || fstat(fileno(file), &info) ? cannot_read(path, err)
                 : info.st_size > LS_LARGEST_ROW     ? LS_REFUSE(err, "%s: " LS_CHANGED_TEXT, path)
                                                     : ls_buffer_reserve(buffer, info.st_size, err);
    if (!status)
        *photo = (ls_photo){(const uint8_t *)buffer->bytes,
                            (int64_t)fread(buffer->bytes, 1, (size_t)info.st_size, file)};
    if (!status && ferror(file)) status = cannot_read(path, err);
    if (file) (void)fclose(file);
    return status;
}

/* JPEG keeps no number exactly, but it keeps black and white apart. Their edges are grey, and an
 * area that is grey would be a third class. */
static int threshold(uint8_t *mask, const uint8_t *colours, const ls_raster *raster,
                     ls_error *err) {
    enum { SIDE = 4 };
    int64_t height = raster->dims[0], width = raster->dims[1];
    for (int64_t top = 0; top + SIDE <= height; top += SIDE)
        for (int64_t left = 0; left + SIDE <= width; left += SIDE) {
            int neither = 0;
            for (int i = 0; i < SIDE * SIDE; i++) {
                const uint8_t *own = colours + 3 * ((top + i / SIDE) * width + left + i % SIDE);
                int sum = own[0] + own[1] + own[2];
                neither += sum > 3 * 40 && sum < 3 * 215;
            }
            if (neither == SIDE * SIDE)
                return LS_REFUSE(err,
                                 "%s: this mask is neither black nor white at [%" PRId64 ",%" PRId64
                                 "], and JPEG does not keep class numbers; save masks as PNG",
                                 raster->path, top, left);
        }
    for (int64_t i = 0; i < height * width; i++)
        mask[i] = colours[3 * i + 1] > 127 ? 255 : 0;
    return 0;
}

static int read_photo(void *values, ls_raster_reader *reader, const ls_raster *raster,
                      ls_error *err) {
    bool is_mask = raster->rank == 2, deep = raster->element.bytes == 2;
    ls_framing framing = {{1, raster->dims[0], raster->dims[1], is_mask ? 3 : raster->dims[2]},
                          .whole = true};
    int64_t pixels = raster->dims[0] * raster->dims[1];
    ls_photo photo;
    LS_TRY(read_file(&photo, &reader->file, raster->path, err));
    if (is_mask)
        LS_TRY(ls_buffer_reserve(&reader->pixels, 3 * pixels * raster->element.bytes, err));
    if (ls_photo_decode(is_mask ? reader->pixels.bytes : values, deep, &reader->decoder,
                        &reader->resampler, photo, &framing, NULL, err))
        return refuse_photo(raster, err);
    if (raster->thresholded)
        return threshold(values, (const uint8_t *)reader->pixels.bytes, raster, err);
    return is_mask ? ls_take_grey(values, reader->pixels.bytes, pixels, raster, err) : 0;
}

/* ---- Reading ---- */

static int open_file(ls_raster_reader *reader, const ls_raster *raster, ls_error *err) {
    reader->open = NULL;
    ls_close_tiff_stack(reader->tiff);
    reader->tiff = NULL;
    if (raster->container == LS_IN_HDF5)
        LS_TRY(ls_array_open(reader->array, raster->path, raster->array, err));
    if (raster->container == LS_IN_TIFF) LS_TRY(ls_open_tiff_stack(&reader->tiff, raster, err));
    reader->open = raster;
    return 0;
}

int ls_read_slab(void *values, ls_raster_reader *reader, const ls_raster *raster,
                 const ls_slab *slab, ls_error *err) {
    if (reader->open != raster) LS_TRY(open_file(reader, raster, err));
    switch (raster->container) {
    case LS_IN_HDF5: return ls_array_read_box(values, reader->array, slab->start, slab->count, err);
    case LS_IN_TIFF: return ls_read_tiff_slab(values, reader->tiff, slab, &reader->pixels, err);
    case LS_IN_PHOTO: return read_photo(values, reader, raster, err);
    case LS_IN_MASK_PNG: break;
    }
    return ls_read_mask_png(values, raster, &reader->pixels, err);
}

void ls_raster_reader_close(ls_raster_reader *reader) {
    ls_array_close(reader->array);
    ls_close_tiff_stack(reader->tiff);
    ls_buffer_free(&reader->file);
    ls_buffer_free(&reader->pixels);
    ls_buffer_free(&reader->decoder.pixels);
    ls_buffer_free(&reader->resampler.scratch);
}
