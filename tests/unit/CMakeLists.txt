lockstep_test(test_plans SOURCES test_plans.c LIBRARIES lockstep_engine)
lockstep_test(test_host_memory SOURCES test_host_memory.c LIBRARIES lockstep_engine)
