add_library(lockstep_base STATIC
  base/cgroup.c base/embedded.c base/error.c base/file.c base/locale.c base/log.c base/pool.c
  base/sort.c base/spill.c base/text.c)
target_link_libraries(lockstep_base PUBLIC lockstep_flags m Threads::Threads)

add_library(lockstep_engine STATIC base/answer.c)
target_link_libraries(lockstep_engine PUBLIC lockstep_kernels PkgConfig::JANSSON ZLIB::ZLIB Threads::Threads)

add_subdirectory(comm)
add_subdirectory(config)
add_subdirectory(data)
add_subdirectory(eval)
add_subdirectory(import)
add_subdirectory(ir)
add_subdirectory(model)
add_subdirectory(ops)
add_subdirectory(optim)
add_subdirectory(passes)
add_subdirectory(plan)
add_subdirectory(report)
add_subdirectory(run)
add_subdirectory(train)
add_subdirectory(commands)
add_subdirectory(cli)
