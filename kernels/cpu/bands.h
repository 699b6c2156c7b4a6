/* bands.h: a convolution of one large sample, as equal ones of bands along its outermost axis.
 *
 * A band has rows, which in a volume are whole images. It makes its own rows of Y or DX, or its
 * part of DW, and reads rows that its neighbours read too. Bands have no padding of their own along
 * that axis, so the first and last read rows of zeros that lie outside the sample.
 */
#ifndef LS_KERNELS_CPU_BANDS_H
#define LS_KERNELS_CPU_BANDS_H

#include "kernels/kernel.h"

typedef struct {
    int64_t count; /* in a sample */
    /* Of the tensor that bands overlap in, X or for DX, DY. In bytes: */
    int64_t sample, band, step;
    int64_t before; /* the sample's start, where the first band's is */
} ls_bands;

/* A volume's depth, or an image's height. */
ls_depth ls_outermost_axis(const ls_kernel_desc *desc);

/* Makes `sample` describe a band, with at least `pixels` of Y. Leaves it as it is, and returns a
 * count of 0, if it cannot be cut. */
ls_bands ls_cut_into_bands(ls_kernel_desc *sample, ls_kernel_kind pass, int64_t pixels);

/* The scratch that reading them takes. */
int64_t ls_band_scratch(const ls_bands *bands);
/* Bands are counted through all samples. One that reaches outside its sample is copied. */
void *ls_read_band(const ls_bands *bands, void *tensor, int64_t band, void *scratch);

#endif
