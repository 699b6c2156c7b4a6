# The suite that every back end must pass.
add_library(lockstep_kernel_suite STATIC cases.c expect.c general_cases.c rig.c sequence_cases.c
  suite.c trial.c)
target_link_libraries(lockstep_kernel_suite PUBLIC lockstep_kernels PkgConfig::CMOCKA)

lockstep_test(test_cpu_kernels SOURCES test_cpu_kernels.c threads.c LIBRARIES lockstep_kernel_suite)
if(NOT LOCKSTEP_SANITIZE) # under the sanitizers these take minutes
  lockstep_add_loops(test_cpu_kernels wide "plain C" 16 0 -O0 -Wno-psabi)
  lockstep_add_loops(test_cpu_kernels wide_bf16 "plain C" 16 1 -O0 -Wno-psabi)
  lockstep_add_tiled_loops(test_cpu_kernels wide_amx "plain C" wide_bf16 -O0 -Wno-psabi
    -include ${CMAKE_CURRENT_SOURCE_DIR}/amx_standin.h)
  set_target_properties(lockstep_loops_wide_amx PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_sources(test_cpu_kernels PRIVATE amx_standin.c)
  target_compile_definitions(test_cpu_kernels PRIVATE WITH_WIDE_LOOPS)
endif()
lockstep_test(test_bands SOURCES test_bands.c LIBRARIES lockstep_kernel_suite)
lockstep_test(test_reference SOURCES test_reference.c LIBRARIES lockstep_kernel_suite)
lockstep_test(test_sums SOURCES test_sums.c LIBRARIES lockstep_kernel_suite)
