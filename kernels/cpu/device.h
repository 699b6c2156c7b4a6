/* device.h: an open CPU device. Tests put other loops in it, to run every variant. */
#ifndef LS_KERNELS_CPU_DEVICE_H
#define LS_KERNELS_CPU_DEVICE_H

#include "kernels/cpu/isa.h"
#include "kernels/cpu/onednn.h"

struct ls_device {
    const ls_loops *loops;
    ls_onednn_engine *engine;
    int threads;
    lockstep_strings banned_engines;
};

int ls_cpu_open(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                ls_error *err);
void ls_cpu_close(ls_device *device);
ls_peaks ls_cpu_measure_peaks(ls_device *device, void *memory, int64_t bytes);

#endif
