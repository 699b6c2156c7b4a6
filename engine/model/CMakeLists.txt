target_sources(lockstep_engine PRIVATE
  adapt.c builder.c groups.c head.c hub.c last_layer.c layers.c metadata.c names.c network.c outline.c
  parameters.c safetensors.c sequence_layers.c shards.c to_onnx.c unet.c)
lockstep_embed(lockstep_engine ls_presets presets/*.yaml)

