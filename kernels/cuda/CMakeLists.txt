# What planning for a GPU needs is plain C, and is always built.
target_sources(lockstep_kernels PRIVATE cost.c gpus.c deviceless.c lstm.c needs.c tiling.c)

set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO (where a toolkit is found), ON or OFF")
set_property(CACHE LOCKSTEP_CUDA PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${LOCKSTEP_CUDA}" wanted)
if(wanted STREQUAL "AUTO" AND NOT "$ENV{LOCKSTEP_CUDA}" STREQUAL "")
  string(TOUPPER "$ENV{LOCKSTEP_CUDA}" wanted)
endif()
if(NOT wanted MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "LOCKSTEP_CUDA is '${wanted}'; use AUTO, ON or OFF")
elseif(wanted STREQUAL "OFF")
  return()
endif()

include(find.cmake)
if(cuda_missing AND wanted STREQUAL "ON")
  message(FATAL_ERROR "LOCKSTEP_CUDA is ON, but ${cuda_missing}")
elseif(cuda_missing)
  message(STATUS "The CUDA module is left out: ${cuda_missing}")
  return()
endif()

# The host code, which the stand-in in tests/cuda links unchanged.
add_library(lockstep_cuda_host OBJECT backend.c blas.c collectives.c descriptors.c device.c jobs.c
  memory.c nvml.c planner.c queues.c)
target_link_libraries(lockstep_cuda_host PUBLIC lockstep_kernels ${CMAKE_DL_LIBS})
target_include_directories(lockstep_cuda_host SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${CUBLAS_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})

set(kernel_sources depthwise.cu digest.cu elementwise.cu general.cu jobs.cu loss.cu lstm.cu
  norm.cu norm_grad.cu pool.cu sequence.cu step.cu weights.cu)
set_target_properties(lockstep_cuda_host PROPERTIES KERNEL_SOURCES "${kernel_sources}")

if(LOCKSTEP_SANITIZE)
  return() # the sanitizers cannot see into a GPU; they check the kernels in the stand-in
endif()

# Unless told otherwise: machine code for each generation, and PTX for later ones. The kernels differ
# only in whether bf16 is native, so two translations serve all, which halves the build.
if("$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "CUDA architectures; OFF for all that Lockstep supports")
endif()
if(CMAKE_CUDA_ARCHITECTURES STREQUAL "OFF")
  set(older "arch=compute_75,code=sm_75")
  set(newer "sm_80,sm_86,sm_89,sm_90")
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    set(older "arch=compute_61,code=[sm_61,sm_70,sm_75]")
  endif()
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    string(APPEND newer ",sm_100")
  endif()
  set(generations -Wno-deprecated-gpu-targets -gencode=${older} "-gencode=arch=compute_80,code=[${newer},compute_80]")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)

add_library(lockstep_cuda MODULE ${kernel_sources})
target_link_libraries(lockstep_cuda PRIVATE lockstep_cuda_host ${CUBLAS_LIBRARY} ${CUDNN_LIBRARY} ${NCCL_LIBRARY})
target_compile_options(lockstep_cuda PRIVATE ${generations} -Xcompiler=-Wall,-Wextra
  "$<$<BOOL:${LOCKSTEP_WERROR}>:-Werror=all-warnings;-Xcompiler=-Werror>")
target_link_options(lockstep_cuda PRIVATE
  LINKER:--as-needed,--no-undefined,--exclude-libs,ALL
  LINKER:-z,nodelete) # the CUDA runtime in it has threads and exit handlers
set_target_properties(lockstep_cuda PROPERTIES
  OUTPUT_NAME lockstep-cuda
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lockstep_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
