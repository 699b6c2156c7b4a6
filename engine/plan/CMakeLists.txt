target_sources(lockstep_engine PRIVATE
  account.c arena.c compile.c explain.c fit.c kernel_cache.c ladders.c lower.c memory.c merge.c
  occupancy.c pipeline.c program.c scratch.c search.c shards.c step.c work.c)
