# Finds the CUDA toolkit, cuBLASLt, cuDNN and NCCL, or sets cuda_missing to what is wrong and how to mend it.

# CUBLAS_ROOT, CUDNN_ROOT or NCCL_ROOT may name a folder with include/ and lib/, such as a Python
# wheel's. A wheel has no link without a version, so the library is looked for by its full name.
function(find_nvidia_library name header file)
  set(hints ${${name}_ROOT} $ENV{${name}_ROOT})
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${hints} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY ${file} HINTS ${hints} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    set(cuda_missing "${header} or ${file} was not found; install it, or set ${name}_ROOT" PARENT_SCOPE)
  endif()
endfunction()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  set(cuda_missing "no CUDA toolkit of version 12 or later was found; put nvcc on PATH")
  return()
endif()
find_nvidia_library(CUBLAS cublasLt.h libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
find_nvidia_library(NCCL nccl.h libnccl.so.2)
find_nvidia_library(CUDNN cudnn.h libcudnn.so.9)
if(cuda_missing)
  return()
endif()

# Plans without a device came with 9.8.
file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_version REGEX "^#define CUDNN_(MAJOR|MINOR) ")
string(REGEX MATCHALL "[0-9]+" cudnn_version "${cudnn_version}")
list(JOIN cudnn_version . cudnn_version)
if(cudnn_version VERSION_LESS 9.8)
  set(cuda_missing "cuDNN ${cudnn_version} is older than 9.8; install a newer one, or set CUDNN_ROOT")
endif()
