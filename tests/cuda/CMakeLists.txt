lockstep_test(test_cuda_tiling SOURCES test_cuda_tiling.c LIBRARIES lockstep_kernel_suite)

if(NOT TARGET lockstep_cuda_host)
  return()
endif()

# These run on a GPU if there is one. test_gpu_kernels.py runs them on the stand-in.
foreach(name kernels device engines)
  lockstep_test(test_cuda_${name} SOURCES test_cuda_${name}.c module.c
    LIBRARIES lockstep_kernel_suite ${CMAKE_DL_LIBS})
  set_target_properties(test_cuda_${name} PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
endforeach()

add_library(one_gpu MODULE one_gpu.c)
target_link_libraries(one_gpu PRIVATE lockstep_kernels ${CMAKE_DL_LIBS})
set_target_properties(one_gpu PROPERTIES OUTPUT_NAME lockstep-cuda
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda/modules/one_gpu)

# What the tests that need a real GPU run, besides the product.
add_custom_target(gpu_tests DEPENDS one_gpu test_cuda_device test_cuda_engines test_cuda_kernels)

add_subdirectory(standin)
