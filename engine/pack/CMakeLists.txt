find_library(CSV_LIBRARY csv REQUIRED)

target_sources(lockstep_engine PRIVATE
  arrays.c columns.c csv.c header.c inspect.c number.c pack.c sheet.c shuffler.c source.c stage.c stored.c stream.c
  table.c words.c)
target_link_libraries(lockstep_engine PRIVATE ${CSV_LIBRARY})
