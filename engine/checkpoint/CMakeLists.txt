target_sources(lockstep_engine PRIVATE
  adapt.c card.c checkpoint.c describe.c head.c hub.c names.c safetensors.c shards.c weights.c)
