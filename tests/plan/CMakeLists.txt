lockstep_test(test_plans SOURCES test_plans.c LIBRARIES lockstep_engine)
lockstep_test(test_host_memory SOURCES test_host_memory.c LIBRARIES lockstep_engine)

add_executable(count_allocations count_allocations.c)
target_link_libraries(count_allocations PRIVATE lockstep_engine)
foreach(function malloc calloc realloc aligned_alloc strdup fopen mmap)
  target_link_options(count_allocations PRIVATE LINKER:--wrap=${function})
endforeach()
set_target_properties(count_allocations PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
