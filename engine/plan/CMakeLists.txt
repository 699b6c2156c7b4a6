target_sources(lockstep_engine PRIVATE arena.c scratch.c)
