/* raster.h: one array of pixels in an HDF5 file, a TIFF or a photo, of which boxes are read. */
#ifndef LS_DATA_VOLUME_RASTER_H
#define LS_DATA_VOLUME_RASTER_H

#include "data/hdf5/contents.h"
#include "data/image/photo.h"
#include "data/volume/volumes.h"

enum { LS_RASTER_AXES = 5, LS_NO_AXIS = -1 };
enum { LS_FEW_CHANNELS = 4 }; /* so many are more likely to be channels than pixels */

typedef enum { LS_IN_HDF5, LS_IN_TIFF, LS_IN_PHOTO, LS_IN_MASK_PNG } ls_container;

/* The colours that palette masks have given their indexes so far. A zeroed one is empty. */
typedef struct {
    uint8_t colours[256][3];
    const char *paths[256]; /* of the first mask that gave each, or NULL */
} ls_palette;

typedef struct {
    const char *path; /* NULL if there is no such raster */
    ls_container container;
    const ls_array_facts *array;     /* in HDF5 */
    const ls_axis_names *axis_names; /* in NetCDF */
    const uint64_t *pages;     /* in a TIFF: where each starts; NULL if only the first is listed */
    const ls_palette *palette; /* of a mask in a PNG */
    ls_stamps stamps;

    ls_element element; /* as it is read */
    int rank;
    int channel_axis; /* or LS_NO_AXIS. Only an image file says so itself */
    int64_t dims[LS_RASTER_AXES];
    /* What is read at once. It starts as the file's own unit, and grows to a multiple of that. */
    int64_t brick[LS_RASTER_AXES];
    int64_t first_brick; /* among those of the data set */
    bool compressed;     /* so that a brick is read whole, and is worth keeping */
    int64_t library_bytes;

    bool turned;      /* by its EXIF orientation */
    bool thresholded; /* as a mask in a JPEG is */
    float missing;    /* what a GeoTIFF has for no data, if it is not 0 */
} ls_raster;

typedef struct {
    int64_t start[LS_RASTER_AXES], count[LS_RASTER_AXES];
} ls_slab;

typedef enum { LS_HOLDS_INPUTS, LS_HOLDS_LABELS, LS_HOLDS_AMOUNTS } ls_raster_use;

/* These describe the file at the raster's `path`. The palette must outlive it. */
int ls_describe_image_file(ls_raster *raster, ls_raster_use use, ls_palette *palette, ls_pool *pool,
                           ls_error *err);
void ls_describe_array(ls_raster *raster, const ls_array_facts *array);

ls_phrase ls_raster_dims_text(const ls_raster *raster); /* "(22, 512, 512)" */
/* "FILE", or "FILE:/raw". */
ls_raster_name ls_name_of_raster(const ls_raster *raster);

int64_t ls_brick_bytes(const ls_raster *raster);
int64_t ls_brick_count(const ls_raster *raster);
void ls_grow_bricks(ls_raster *raster, int64_t least_bytes);

/* It keeps the last file open. A zeroed one with `array` set is ready. */
typedef struct {
    const ls_raster *open;
    ls_array *array;
    struct ls_stack_file *tiff;
    ls_buffer file, pixels;
    ls_photo_decoder decoder;
    ls_resampler resampler;
} ls_raster_reader;

/* Of a compressed raster, the slab is a whole brick. */
int ls_read_slab(void *values, ls_raster_reader *reader, const ls_raster *raster,
                 const ls_slab *slab, ls_error *err);
void ls_raster_reader_close(ls_raster_reader *reader);

#endif
