target_sources(lockstep_engine PRIVATE
  agreement.c cores.c engines.c evaluation_room.c host_cap.c inference.c machine.c masks.c model.c onnx_model.c
  peers.c placement.c profile.c recipe.c rehearsal.c runner.c scaling.c session.c sharding.c
  sources.c step.c target_units.c tiled.c tokens.c weights.c)
target_link_libraries(lockstep_engine PRIVATE ${CMAKE_DL_LIBS})
