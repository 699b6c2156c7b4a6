target_sources(lockstep_engine PRIVATE
  config.c describe.c describe_onnx.c doctor.c eval.c export.c export_file.c inspect.c own_answers.c
  pack.c plan.c predict.c predict_masks.c selftest.c versions.c)
lockstep_embed(lockstep_engine ls_shipped_configs ${PROJECT_SOURCE_DIR}/configs/*.yaml)
lockstep_embed(lockstep_engine ls_doctor_configs selftest.yaml)
