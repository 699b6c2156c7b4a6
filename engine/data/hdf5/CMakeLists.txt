target_sources(lockstep_engine PRIVATE
  advice.c array.c contents.c h5.c lzf.c storage.c writer.c)
