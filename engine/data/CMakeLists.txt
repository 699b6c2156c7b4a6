pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(PHOTOS REQUIRED IMPORTED_TARGET libjpeg libpng libtiff-4>=4.5 libwebp libwebpdemux)
find_library(GIF_LIBRARY gif REQUIRED)
target_link_libraries(lockstep_engine PRIVATE ${GIF_LIBRARY})
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libutf8proc libzip matio)
find_library(CSV_LIBRARY csv REQUIRED)
target_link_libraries(lockstep_engine PRIVATE PkgConfig::HDF5 PkgConfig::PHOTOS ${CSV_LIBRARY})
target_link_libraries(lockstep_engine PRIVATE PkgConfig::FORMATS)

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
