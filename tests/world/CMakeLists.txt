find_package(MPI REQUIRED COMPONENTS C)

add_executable(host_program host_program.c)
target_link_libraries(host_program PRIVATE lockstep_flags lockstep_shared MPI::MPI_C)

add_executable(sick_doctor sick_doctor.c)
target_link_libraries(sick_doctor PRIVATE lockstep_engine)
target_link_options(sick_doctor PRIVATE LINKER:--wrap=ls_cpu_backend,--wrap=ls_comm_collectives)

# Compiled here for the warnings and the linter. The tests build it against an installation.
add_library(example OBJECT ${PROJECT_SOURCE_DIR}/examples/train_and_predict.c)
target_link_libraries(example PRIVATE lockstep_flags)

set_target_properties(host_program sick_doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(sudden_death MODULE sudden_death.c)
target_compile_definitions(sudden_death PRIVATE _GNU_SOURCE)
set_target_properties(sudden_death PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
