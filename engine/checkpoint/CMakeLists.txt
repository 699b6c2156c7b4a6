target_sources(lockstep_engine PRIVATE card.c checkpoint.c describe.c safetensors.c weights.c)
