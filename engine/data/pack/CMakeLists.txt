target_sources(lockstep_engine PRIVATE
  array_file.c array_list.c arrays.c container.c formats.c header.c matlab.c matlab_check.c
  matlab_frames.c npz.c pack.c rows.c sample_files.c shuffler.c source.c stage.c stored.c stream.c)
