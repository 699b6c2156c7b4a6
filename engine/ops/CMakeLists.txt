target_sources(lockstep_engine PRIVATE
  batchnorm.c comparing.c convolution.c elementwise.c gathering.c moving.c norm.c ops.c pooling.c
  product.c reducing.c rule.c sequence.c sharding.c tape.c training.c window.c)
