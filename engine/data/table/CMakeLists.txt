target_sources(lockstep_engine PRIVATE
  columns.c csv.c csv_table.c file_table.c first_row.c guess.c names.c number.c record.c stock.c
  table.c)
