target_sources(lockstep_engine PRIVATE answer.c config.c eval.c output.c own_answers.c plan.c predict.c)
lockstep_embed(lockstep_engine ls_shipped_configs ${PROJECT_SOURCE_DIR}/configs/*.yaml)
