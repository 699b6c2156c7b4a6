/* collectives.h: sums between GPUs, through NCCL. */
#ifndef LS_KERNELS_CUDA_COLLECTIVES_H
#define LS_KERNELS_CUDA_COLLECTIVES_H

#include "kernels/cuda/device.h"

int ls_nccl_version(int *version, ls_error *err);
int ls_nccl_rendezvous(char token[LS_RENDEZVOUS_BYTES], ls_device *device, ls_error *err);
int ls_nccl_connect(ls_collectives *collectives, ls_device *device,
                    const char token[LS_RENDEZVOUS_BYTES], int rank, int ranks, ls_error *err);
/* Ends the communicator, if there is one, without waiting for another rank. */
void ls_nccl_abort(ls_device *device);

#endif
