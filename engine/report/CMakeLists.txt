target_sources(lockstep_engine PRIVATE metrics.c profile.c)
