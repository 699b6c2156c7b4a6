target_sources(lockstep_engine PRIVATE
  peaks.c schedule.c)
