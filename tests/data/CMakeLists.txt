add_executable(deliver deliver.c)
target_link_libraries(deliver PRIVATE lockstep_engine)
lockstep_test(test_shuffler SOURCES test_shuffler.c LIBRARIES lockstep_engine)
