pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
target_sources(lockstep_engine PRIVATE keys.c parse.c print.c scalar.c settings.c types.c value.c)
target_link_libraries(lockstep_engine PRIVATE PkgConfig::YAML)
