target_sources(lockstep_kernels PRIVATE
  backend.c conv.c elementwise.c groupnorm.c loss.c norm.c pool.c step.c)
