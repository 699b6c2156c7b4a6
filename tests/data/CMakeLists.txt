add_executable(deliver deliver.c)
target_link_libraries(deliver PRIVATE lockstep_engine)
