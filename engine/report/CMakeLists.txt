target_sources(lockstep_engine PRIVATE
  chart.c confusion.c events.c history.c html.c masks.c metrics_log.c mistakes.c page.c resources.c)
lockstep_protobuf(lockstep_engine ${CMAKE_CURRENT_SOURCE_DIR} event)
lockstep_embed(lockstep_engine ls_page_styles page.css)
