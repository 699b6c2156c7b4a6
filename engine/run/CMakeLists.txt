target_sources(lockstep_engine PRIVATE machine.c runner.c)
