
add_executable(host_program host_program.c)
target_link_libraries(host_program PRIVATE lockstep_flags lockstep_shared MPI::MPI_C)

# Compiled here for the warnings and the linter. The tests build it against an installation.
add_library(example OBJECT ${PROJECT_SOURCE_DIR}/examples/train_and_predict.c)
target_link_libraries(example PRIVATE lockstep_flags)

set_target_properties(host_program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
