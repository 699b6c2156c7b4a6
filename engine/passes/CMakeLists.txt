target_sources(lockstep_engine PRIVATE
  chains.c cuts.c defer.c differentiate.c fuse_forward.c fuse_rest.c layout.c patterns.c recompute.c shard.c
  slice.c specialize.c unroll.c)
