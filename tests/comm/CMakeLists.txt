# Alone it is a job of one rank; test_ranks.py also runs it under mpirun.
lockstep_test(test_comm SOURCES test_comm.c LIBRARIES lockstep_engine)

add_executable(misbehave misbehave.c)
target_link_libraries(misbehave PRIVATE lockstep_engine)
