/* lzf.h: h5py's LZF filter, for reading. Debian 12's plugin for it does not load. */
#ifndef LS_DATA_HDF5_LZF_H
#define LS_DATA_HDF5_LZF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LS_LZF_FILTER = 32000 };

/* The caller has entered HDF5. */
bool ls_register_lzf(void);
/* Returns the size of the result, or 0 if the data is damaged. With `out` NULL it only measures. */
size_t ls_lzf_expand(uint8_t *out, const uint8_t *in, size_t size);

#endif
