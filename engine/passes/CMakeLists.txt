target_sources(lockstep_engine PRIVATE
  backward.c fuse.c fuse_training.c kernel_cache.c merge.c prepare.c recompute.c specialize.c
  unroll.c)
