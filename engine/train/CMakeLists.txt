target_sources(lockstep_engine PRIVATE
  best.c checkpoint.c config_file.c folder.c loop.c own_files.c pictures.c resume.c revalidate.c
  status.c train.c)
