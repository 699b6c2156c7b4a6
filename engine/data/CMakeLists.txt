pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(PHOTOS REQUIRED IMPORTED_TARGET libjpeg libpng)

target_sources(lockstep_engine PRIVATE
  advice.c array.c buffer.c catalog.c classes.c contents.c dataset.c element.c feeder.c files.c
  form.c framing.c h5.c jpeg.c label.c lexicon.c libraries.c loader.c lzf.c measure.c mixups.c
  order.c overview.c parcel.c photo.c png.c predictions.c reader.c resample.c storage.c survey.c
  tokens.c unicode.c vocabulary.c writer.c)
target_link_libraries(lockstep_engine PRIVATE PkgConfig::HDF5 PkgConfig::PHOTOS)
