target_sources(lockstep_engine PRIVATE
  config_file.c folder.c loop.c own_files.c resume.c revalidate.c schedule.c status.c train.c)
