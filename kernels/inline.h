/* inline.h: marks a function that the host and CUDA kernels share, so that it is written once. */
#ifndef LS_KERNELS_INLINE_H
#define LS_KERNELS_INLINE_H

#ifdef __CUDACC__
#define LS_INLINE static inline __host__ __device__
#else
#define LS_INLINE static inline
#endif

#endif
