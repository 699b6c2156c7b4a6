target_sources(lockstep_engine PRIVATE
  arguments.c arithmetic.c computing.c document.c exporters.c fixed_batch.c guessing.c import.c
  indexing.c moves.c nodes.c norms.c patterns.c products.c random.c reducing.c resizing.c shaping.c
  signature.c sizing.c slicing.c survey.c tensors.c terms.c windows.c wire.c)
