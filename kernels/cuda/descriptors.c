#include "kernels/cuda/descriptors.h"

#include "base/arithmetic.h"

ls_descriptor ls_descriptor_new(ls_builder *builder, cudnnBackendDescriptorType_t type) {
    if (!builder->status && builder->count == LS_COUNT(builder->owned))
        builder->status = CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT;
    if (!builder->status)
        builder->status = cudnnBackendCreateDescriptor(type, &builder->owned[builder->count]);
    return builder->status ? NULL : builder->owned[builder->count++];
}

void ls_descriptor_set(ls_builder *builder, ls_descriptor descriptor,
                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t count, const void *values) {
    if (!builder->status)
        builder->status = cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

void ls_descriptor_link(ls_builder *builder, ls_descriptor descriptor,
                        cudnnBackendAttributeName_t name, ls_descriptor other) {
    ls_descriptor_set(builder, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

ls_descriptor ls_descriptor_finish(ls_builder *builder, ls_descriptor descriptor) {
    if (!builder->status) builder->status = cudnnBackendFinalize(descriptor);
    return descriptor;
}

int64_t ls_descriptor_get(ls_builder *builder, ls_descriptor descriptor,
                          cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          int64_t most, void *values) {
    int64_t count = 0;
    if (!builder->status)
        builder->status = cudnnBackendGetAttribute(descriptor, name, type, most, &count, values);
    return builder->status ? 0 : ls_min(count, most);
}

void ls_builder_trim(ls_builder *builder, int kept) {
    while (builder->count > kept) {
        cudnnStatus_t status = cudnnBackendDestroyDescriptor(builder->owned[--builder->count]);
        if (!builder->status) builder->status = status;
    }
}

int ls_cudnn_check(cudnnStatus_t status, const char *doing, ls_error *err) {
    if (status == CUDNN_STATUS_SUCCESS) return 0;
    char detail[256] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    bool full = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return LS_ERROR(
        err, full ? LOCKSTEP_NO_FIT : LOCKSTEP_FAILED,
        "cuDNN cannot %s: %s%s%s; CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr tells more", doing,
        cudnnGetErrorString(status), *detail ? ": " : "", detail);
}
