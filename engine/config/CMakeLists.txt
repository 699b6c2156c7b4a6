target_sources(lockstep_engine PRIVATE
  augmentations.c keys.c parse.c print.c scalar.c settings.c types.c yaml.c)
target_link_libraries(lockstep_engine PRIVATE PkgConfig::YAML)
