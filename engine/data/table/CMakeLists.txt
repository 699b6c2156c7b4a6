target_sources(lockstep_engine PRIVATE
  columns.c csv.c csv_table.c header.c number.c record.c table.c)
