target_sources(lockstep_engine PRIVATE
  account.c arena.c compile.c explain.c fit.c ladders.c memory.c scratch.c search.c step.c work.c)
