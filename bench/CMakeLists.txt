add_executable(read_epoch read_epoch.c)
target_link_libraries(read_epoch PRIVATE lockstep_engine)
