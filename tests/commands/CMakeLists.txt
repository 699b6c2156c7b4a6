add_executable(sick_doctor sick_doctor.c)
target_link_libraries(sick_doctor PRIVATE lockstep_engine)
target_link_options(sick_doctor PRIVATE LINKER:--wrap=ls_cpu_backend,--wrap=ls_comm_collectives)
set_target_properties(sick_doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
