add_library(slow_disk MODULE slow_disk.c)
target_compile_definitions(slow_disk PRIVATE _GNU_SOURCE)
set_target_properties(slow_disk PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
