target_link_libraries(lockstep_engine PRIVATE
  PkgConfig::HDF5 PkgConfig::MATIO PkgConfig::ZIP PkgConfig::UTF8PROC ${CSV_LIBRARY}
  PkgConfig::JPEG PkgConfig::PNG PkgConfig::TIFF PkgConfig::WEBP PkgConfig::WEBP_DEMUX ${GIF_LIBRARY})

target_sources(lockstep_engine PRIVATE
  blank_watch.c buffer.c catalog.c census.c classes.c dataset.c element.c files.c footprint.c form.c
  label.c libraries.c measure.c npy.c output.c overview.c predictions.c quote.c record.c room.c
  serialize.c shape.c sides.c split.c split_check.c spread.c stamps.c target_sums.c walk.c)

add_subdirectory(hdf5)
add_subdirectory(image)
add_subdirectory(loader)
add_subdirectory(pack)
add_subdirectory(table)
add_subdirectory(text)
add_subdirectory(volume)
