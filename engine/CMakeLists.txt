add_library(lockstep_base STATIC
  base/embedded.c base/error.c base/file.c base/pool.c base/text.c base/voice.c)
target_link_libraries(lockstep_base PUBLIC lockstep_flags m)

add_library(lockstep_engine STATIC api/answer.c api/job.c)
target_link_libraries(lockstep_engine PUBLIC lockstep_kernels PkgConfig::JANSSON ZLIB::ZLIB Threads::Threads)

add_subdirectory(comm)
add_subdirectory(config)
add_subdirectory(data)
add_subdirectory(pack)
add_subdirectory(graph)
add_subdirectory(passes)
add_subdirectory(plan)
add_subdirectory(checkpoint)
add_subdirectory(report)
add_subdirectory(run)
