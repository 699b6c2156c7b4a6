target_sources(lockstep_engine PRIVATE
  account.c arena.c compile.c explain.c memory.c scratch.c search.c step.c work.c)
