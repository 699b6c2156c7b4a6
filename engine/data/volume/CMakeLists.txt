target_sources(lockstep_engine PRIVATE
  blank_end.c bricks.c find_arrays.c finds.c mask_folder.c mask_hdf5.c mask_npy.c mask_png.c
  pairs.c patches.c raster.c reading.c roles.c samples.c store.c survey.c tiff_stack.c tiles.c
  volumes.c window.c)
