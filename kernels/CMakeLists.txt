# The back-end interface, and the back ends that are built into the library.
add_library(lockstep_kernels STATIC cost.c engine.c general.c kernel.c sequence.c)
target_link_libraries(lockstep_kernels PUBLIC lockstep_base)

add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(cuda)
