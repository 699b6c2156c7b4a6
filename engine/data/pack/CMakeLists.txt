target_sources(lockstep_engine PRIVATE
  arrays.c header.c inspect.c pack.c shuffler.c source.c stage.c stored.c stream.c)
