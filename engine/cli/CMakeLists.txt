add_executable(lockstep arguments.c commands.c console.c events.c main.c openmp.c)
target_link_libraries(lockstep PRIVATE lockstep_engine OpenMP::OpenMP_C)
# The run paths are where it looks for the CUDA module.
set_target_properties(lockstep PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  BUILD_RPATH $ORIGIN
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS lockstep)
