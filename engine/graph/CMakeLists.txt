target_sources(lockstep_engine PRIVATE builder.c graph.c layers.c network.c peaks.c sequence.c)
lockstep_embed(lockstep_engine ls_presets presets/*.yaml)
