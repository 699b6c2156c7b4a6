target_sources(lockstep_engine PRIVATE
  lexicon.c tokens.c unicode.c vocabulary.c word_counts.c words.c)
