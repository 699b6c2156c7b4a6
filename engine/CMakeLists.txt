add_library(lockstep_base STATIC
  base/cgroup.c base/embedded.c base/error.c base/file.c base/locale.c base/pool.c base/sort.c
  base/spill.c base/text.c base/voice.c)
target_link_libraries(lockstep_base PUBLIC lockstep_flags m Threads::Threads)

add_library(lockstep_engine STATIC api/job.c)
target_link_libraries(lockstep_engine PUBLIC lockstep_kernels PkgConfig::JANSSON ZLIB::ZLIB Threads::Threads)

add_subdirectory(comm)
add_subdirectory(config)
add_subdirectory(data)
add_subdirectory(doctor)
add_subdirectory(graph)
add_subdirectory(passes)
add_subdirectory(plan)
add_subdirectory(checkpoint)
add_subdirectory(report)
add_subdirectory(run)
add_subdirectory(train)
add_subdirectory(export)
add_subdirectory(api)
add_subdirectory(cli)
