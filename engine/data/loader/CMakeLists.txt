target_sources(lockstep_engine PRIVATE
  feeder.c loader.c order.c reader.c retouching.c warp.c)
