pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)

target_sources(lockstep_engine PRIVATE
  array.c catalog.c contents.c element.c files.c form.c h5.c parcel.c storage.c)
target_link_libraries(lockstep_engine PRIVATE PkgConfig::HDF5)
