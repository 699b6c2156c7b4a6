add_executable(read_epoch read_epoch.c)
target_link_libraries(read_epoch PRIVATE lockstep_engine)

# The program, with MPI's collectives in the place of its ring.
get_target_property(program_sources lockstep SOURCES)
list(TRANSFORM program_sources PREPEND ${PROJECT_SOURCE_DIR}/engine/cli/)
add_executable(lockstep-without-ring mpi_collectives.c ${program_sources})
target_link_libraries(lockstep-without-ring PRIVATE lockstep_engine OpenMP::OpenMP_C)
