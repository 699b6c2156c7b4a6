target_sources(lockstep_engine PRIVATE
  bmp.c canvas.c folders.c formats.c framing.c gif.c join.c jpeg.c name_index.c path_table.c photo.c
  photo_table.c png.c png_writer.c resample.c retouch.c survey.c tiff.c tiff_tags.c webp.c)
