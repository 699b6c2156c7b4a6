target_sources(lockstep_engine PRIVATE
  framing.c jpeg.c photo.c png.c resample.c survey.c)
