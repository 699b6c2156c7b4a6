target_sources(lockstep_kernels PRIVATE
  backend.c conv.c digest.c elementwise.c general.c groupnorm.c loss.c lstm.c norm.c
  pixel_loss.c pool.c sequence.c step.c)
