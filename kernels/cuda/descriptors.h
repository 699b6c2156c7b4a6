/* descriptors.h: building cuDNN's descriptors without a check after every line.
 *
 * A builder owns what it creates and remembers its first failure, after which it does nothing.
 * A zeroed one is empty and ready.
 */
#ifndef LS_KERNELS_CUDA_DESCRIPTORS_H
#define LS_KERNELS_CUDA_DESCRIPTORS_H

#include <cudnn.h>
#include <stdbool.h>

#include "base/error.h"

typedef cudnnBackendDescriptor_t ls_descriptor;

enum { LS_MOST_ENGINES = 64 }; /* that are read from one of cuDNN's rankings */

typedef struct {
    cudnnStatus_t status;
    int count;
    ls_descriptor owned[LS_MOST_ENGINES + 16];
} ls_builder;

ls_descriptor ls_descriptor_new(ls_builder *builder, cudnnBackendDescriptorType_t type);
void ls_descriptor_set(ls_builder *builder, ls_descriptor descriptor,
                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t count, const void *values);
void ls_descriptor_link(ls_builder *builder, ls_descriptor descriptor,
                        cudnnBackendAttributeName_t name, ls_descriptor other);
ls_descriptor ls_descriptor_finish(ls_builder *builder, ls_descriptor descriptor);
/* Returns how many values were read. Descriptors are read into ones that were just created. */
int64_t ls_descriptor_get(ls_builder *builder, ls_descriptor descriptor,
                          cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          int64_t most, void *values);

#define LS_SET(builder, descriptor, name, type, count, values) \
    ls_descriptor_set(builder, descriptor, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values)
#define LS_GET(builder, descriptor, name, type, most, values) \
    ls_descriptor_get(builder, descriptor, CUDNN_ATTR_##name, CUDNN_TYPE_##type, most, values)

/* Destroys all but the oldest `kept` descriptors. */
void ls_builder_trim(ls_builder *builder, int kept);

/* Yields a status. `doing` completes "cuDNN cannot ...". */
int ls_cudnn_check(cudnnStatus_t status, const char *doing, ls_error *err);

#endif
