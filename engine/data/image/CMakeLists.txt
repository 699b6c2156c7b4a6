target_sources(lockstep_engine PRIVATE
  bmp.c canvas.c folders.c formats.c framing.c gif.c jpeg.c photo.c png.c resample.c
  survey.c tiff.c webp.c)
