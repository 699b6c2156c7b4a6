pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# A cmocka program, which tests/test_programs.py finds and runs.
function(lockstep_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

foreach(folder base comm commands cuda data fuzz import interop kernels launch masks ops plan recipes train)
  add_subdirectory(${folder})
endforeach()

if(LOCKSTEP_SANITIZE STREQUAL "thread")
  target_sources(lockstep_kernels PRIVATE tsan/openmp.c)
endif()
