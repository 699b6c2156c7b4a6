target_sources(lockstep_engine PRIVATE doctor.c selftest.c versions.c)
lockstep_embed(lockstep_engine ls_doctor_configs selftest.yaml)
