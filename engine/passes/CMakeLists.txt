target_sources(lockstep_engine PRIVATE
  backward.c fuse.c kernel_cache.c prepare.c recompute.c specialize.c unroll.c)
