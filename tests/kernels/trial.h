/* trial.h: one kernel with seeded arguments, run on any back end and judged by the reference. */
#ifndef LS_TESTS_KERNELS_TRIAL_H
#define LS_TESTS_KERNELS_TRIAL_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernels/backend.h"

#define ROLE(name) LS_ROLE_BIT(LS_##name)

/* A stream of seeded random numbers. */
typedef struct {
    uint64_t key;
    int64_t drawn;
} dice;

int64_t roll(dice *random, int64_t least, int64_t most);
float roll_real(dice *random, float least, float most);

/* A kernel's arguments in host memory. A convolution has its plain weights as REORDERED. */
typedef struct {
    ls_kernel_desc desc;
    void *data[LS_ROLES];
    int64_t bytes[LS_ROLES];
} trial;

/* Seeded inputs, and outputs full of NaN. Where a comparison decides something (ReLU, a max pool),
 * inputs lie on a grid that makes the arithmetic exact: ties are common and have one answer. */
trial make_trial(const ls_kernel_desc *desc, dice *random);
trial copy_trial(const trial *original);
void free_trial(trial *subject);

/* Roles that hold floating-point numbers of an activation's type or fp32. */
bool holds_reals(const ls_kernel_desc *desc, ls_role role);
int64_t real_count(const trial *subject, ls_role role);
float get_real(const trial *subject, ls_role role, int64_t i);
void put_real(trial *subject, ls_role role, int64_t i, float value);

void run_reference(trial *subject);

#define SUITE_BYTES (128 * LS_MIB) /* enough for any case of the suite */

/* An open device, with the memory that kernels run in. */
typedef struct {
    const ls_backend *backend;
    ls_device *device;
    ls_device_facts facts;
    ls_precision precision;
    int64_t bytes;
    char *image, *arena; /* the same, unless the device has memory of its own */
} rig;

/* Returns the status of the back end's `open`. */
int open_rig(rig *bench, const ls_backend *backend, const ls_device_request *request, int64_t bytes,
             ls_error *err);
void close_rig(rig *bench);
void wait_for_rig(rig *bench, ls_stream stream); /* of a device with queues */

/* Reorders weights if need be and runs the kernel, with the output of each chosen overlay (a bit
 * for each in the kernel's table) in its input's memory. Fails the test if anything but the outputs
 * and the workspace changed. Returns false if the kernel does not fit the workspace limit. */
bool run_on_rig(rig *bench, trial *subject, int64_t workspace_limit, unsigned overlays);

/* As a share of the value plus the size of a typical one. */
double tolerance_for(const ls_kernel_desc *desc, ls_role role);
/* Each fails the test, naming the kernel, the argument, the place and both values. */
void expect_close(const trial *got, const trial *want);
void expect_same_bits(const trial *got, const trial *want);

/* For messages; valid until the next call. */
const char *describe_kernel(const ls_kernel_desc *desc);

#endif
