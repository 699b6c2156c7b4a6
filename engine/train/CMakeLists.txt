target_sources(lockstep_engine PRIVATE folder.c loop.c schedule.c status.c train.c)
