# What planning for a GPU needs is plain C, and is always built.
target_sources(lockstep_kernels PRIVATE gpus.c imagined.c needs.c tiling.c)
