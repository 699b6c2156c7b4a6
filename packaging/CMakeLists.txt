# The shared library, what is installed beside it, and the Debian package.
include(CMakePackageConfigHelpers)

add_library(lockstep_shared SHARED $<TARGET_OBJECTS:lockstep_engine>)
target_link_libraries(lockstep_shared PRIVATE lockstep_engine)
target_include_directories(lockstep_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(lockstep_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-undefined
  LINKER:-z,nodelete) # its OpenMP threads, and MPI's exit handlers, outlive a dlclose
# Until 1.0, each minor version may change the ABI. The run path is for the CUDA module.
set_target_properties(lockstep_shared PROPERTIES
  OUTPUT_NAME lockstep
  EXPORT_NAME lockstep
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  BUILD_RPATH $ORIGIN
  INSTALL_RPATH $ORIGIN)
install(TARGETS lockstep_shared EXPORT Lockstep)
install(FILES ../include/lockstep.h TYPE INCLUDE)

# Both package files find the library from where they lie, so an installation can be moved.
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Lockstep)
install(EXPORT Lockstep NAMESPACE Lockstep:: FILE LockstepConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(LockstepConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LockstepConfigVersion.cmake DESTINATION ${cmake_folder})
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(lockstep.pc.in lockstep.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockstep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Completion offers the keys in the engine's table, and the configs that are compiled in.
set(key_table ${PROJECT_SOURCE_DIR}/engine/config/keys.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${key_table})
file(STRINGS ${key_table} keys REGEX "{KEY\\(")
list(TRANSFORM keys REPLACE ".*KEY\\([a-z]+, ([a-z_]+),.*" "\\1=")
list(JOIN keys " " keys)
file(GLOB configs CONFIGURE_DEPENDS ../configs/*.yaml)
list(TRANSFORM configs REPLACE ".*/(.*)\\.yaml" "\\1")
list(JOIN configs " " configs)
configure_file(completion.bash lockstep @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockstep
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
install(FILES lockstep.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ../configs ../launch DESTINATION ${CMAKE_INSTALL_DATADIR}/lockstep USE_SOURCE_PERMISSIONS)
install(DIRECTORY ../docs ../examples DESTINATION ${doc_folder})
install(FILES ../README.md ../CHANGELOG.md DESTINATION ${doc_folder})
install(FILES ../LICENSE DESTINATION ${doc_folder} RENAME copyright)

if(SKBUILD)
  set(owners ${CMAKE_CURRENT_BINARY_DIR}/library-packages)
  add_custom_command(OUTPUT ${owners} DEPENDS lockstep library-packages
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/library-packages $<TARGET_FILE:lockstep> > ${owners})
  add_custom_target(lockstep_library_packages ALL DEPENDS ${owners})
  install(FILES ${owners} DESTINATION ${CMAKE_INSTALL_DATADIR}/lockstep)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME lockstep)
set(CPACK_PACKAGE_CONTACT "Unspecified" CACHE STRING "The Debian package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_PACKAGE_DESCRIPTION "The lockstep program, its launchers, and its C library with the header.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-server, jq, bash-completion, dataset-fashion-mnist")
include(CPack)
