#include "data/libraries.h"

#include <jconfig.h>
#include <png.h>

#include "data/hdf5/h5.h"

ls_phrase ls_data_libraries(void) {
    unsigned major = 0, minor = 0, release = 0;
    ls_h5_enter();
    if (H5get_libversion(&major, &minor, &release) < 0) major = minor = release = 0;
    ls_h5_leave();
    int jpeg = LIBJPEG_TURBO_VERSION_NUMBER; /* as compiled against: the library cannot be asked */
    return ls_phrase_of("HDF5 %u.%u.%u, libjpeg-turbo %d.%d.%d, libpng %s", major, minor, release,
                        jpeg / 1000000, jpeg / 1000 % 1000, jpeg % 1000, png_get_libpng_ver(NULL));
}
