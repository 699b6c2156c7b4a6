lockstep_test(test_cuda_tiling SOURCES test_cuda_tiling.c LIBRARIES lockstep_kernel_suite)

if(NOT TARGET lockstep_cuda_host)
  return()
endif()

# These run on a GPU if there is one. test_standin.py runs them on the stand-in.
foreach(name kernels device)
  lockstep_test(test_cuda_${name} SOURCES test_cuda_${name}.c module.c
    LIBRARIES lockstep_kernel_suite ${CMAKE_DL_LIBS})
  set_target_properties(test_cuda_${name} PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
endforeach()

add_subdirectory(standin)
