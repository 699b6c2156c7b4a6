target_sources(lockstep_engine PRIVATE
  mixing.c peaks.c schedule.c)
