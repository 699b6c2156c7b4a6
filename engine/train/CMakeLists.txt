target_sources(lockstep_engine PRIVATE
  checkpoint.c config_file.c folder.c loop.c own_files.c previews.c resume.c revalidate.c
  status.c train.c)
