target_sources(lockstep_engine PRIVATE
  backward.c fuse.c fuse_gradients.c kernel_cache.c merge.c prepare.c recompute.c specialize.c
  unroll.c)
