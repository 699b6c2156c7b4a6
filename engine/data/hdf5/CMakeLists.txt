target_sources(lockstep_engine PRIVATE
  advice.c array.c attribute.c axes.c blanks.c choice.c contents.c coverage.c h5.c listing.c lzf.c
  members.c names.c packing.c samples.c storage.c writer.c)
