find_package(MPI REQUIRED COMPONENTS C)

target_sources(lockstep_engine PRIVATE comm.c ending.c errand.c exchange.c heartbeat.c messages.c ring.c wait.c watchdog.c)
target_link_libraries(lockstep_engine PUBLIC MPI::MPI_C)
