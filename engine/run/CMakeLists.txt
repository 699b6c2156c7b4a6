target_sources(lockstep_engine PRIVATE
  engines.c inference.c machine.c peers.c placement.c rehearsal.c runner.c session.c sources.c
  step.c tokens.c)
target_link_libraries(lockstep_engine PRIVATE ${CMAKE_DL_LIBS})
