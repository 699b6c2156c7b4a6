pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# A cmocka program, which tests/test_programs.py finds and runs.
function(lockstep_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

add_subdirectory(comm)
add_subdirectory(cuda)
add_subdirectory(data)
add_subdirectory(fuzz)
add_subdirectory(kernels)
add_subdirectory(launch)
add_subdirectory(system)
add_subdirectory(unit)
add_subdirectory(world)

if(LOCKSTEP_SANITIZE STREQUAL "thread")
  target_sources(lockstep_kernels PRIVATE tsan/openmp.c)
endif()
