target_sources(lockstep_engine PRIVATE
  abort.c blocking_call.c build.c comm.c exchange.c heartbeat.c job.c messages.c ring.c wait.c
  watchdog.c)
target_link_libraries(lockstep_engine PUBLIC MPI::MPI_C)

# It is loaded into Open MPI's daemons, so it is built without the sanitizers.
add_library(lockstep-hostname MODULE hostname_preload.c)
target_compile_definitions(lockstep-hostname PRIVATE _GNU_SOURCE)
add_dependencies(lockstep_engine lockstep-hostname)
install(TARGETS lockstep-hostname DESTINATION ${CMAKE_INSTALL_LIBDIR})
