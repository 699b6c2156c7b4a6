target_sources(lockstep_engine PRIVATE
  answers.c evaluate.c masks.c metrics.c mistakes.c ranking.c scoreboard.c)
