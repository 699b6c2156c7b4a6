target_sources(lockstep_engine PRIVATE
  answers.c evaluate.c metrics.c)
