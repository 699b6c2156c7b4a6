target_sources(lockstep_kernels PRIVATE backend.c bands.c device.c isa.c matmul.c onednn.c
  parallel.c peaks.c primitive.c)
target_include_directories(lockstep_kernels SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(lockstep_kernels PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_C)

# Compiles loops/ into `target` as ls_VARIANT_loops, with `lanes` floats in a vector, for bf16
# activations if `narrow` is 1. Further arguments are compiler options.
function(lockstep_add_loops target variant label lanes narrow)
  set(sources activation.c along.c channels.c depthwise.c depthwise_plan.c direct.c direct_weights.c
    elementwise.c groupnorm.c lstm.c matmul.c matrix.c norm.c patches.c peak.c pixel_loss.c pool.c
    product.c rows.c sample.c sequence.c step.c variant.c winograd.c)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/loops/)
  set(objects lockstep_loops_${variant})
  add_library(${objects} OBJECT ${sources})
  target_link_libraries(${objects} PRIVATE lockstep_flags)
  target_compile_definitions(${objects} PRIVATE LS_VARIANT="${variant}" LS_ISA_NAME="${label}"
    LS_LOOPS=ls_${variant}_loops LS_LANES=${lanes} LS_NARROW=${narrow})
  target_compile_options(${objects} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  # One variant is built file by file, for the linter and for editors. The rest build faster whole.
  if(NOT variant STREQUAL "portable")
    set_target_properties(${objects} PROPERTIES
      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()

# Compiles ls_VARIANT_loops as those of `base`, with the convolutions that only AMX has.
function(lockstep_add_tiled_loops target variant label base)
  set(sources strip.c tiled.c tiled_weights.c variant.c)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/loops/)
  set(objects lockstep_loops_${variant})
  add_library(${objects} OBJECT ${sources})
  target_link_libraries(${objects} PRIVATE lockstep_flags)
  target_compile_definitions(${objects} PRIVATE LS_VARIANT="${base}" LS_ISA_NAME="${label}"
    LS_LOOPS=ls_${variant}_loops LS_LANES=16 LS_NARROW=1)
  target_compile_options(${objects} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

lockstep_add_loops(lockstep_kernels portable "128-bit vectors" 4 0)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  lockstep_add_loops(lockstep_kernels avx2 AVX2 8 0 -mavx2 -mfma)
  lockstep_add_loops(lockstep_kernels avx512 AVX-512 16 0 ${avx512})
  lockstep_add_loops(lockstep_kernels emulated_bf16 AVX-512 16 1 ${avx512})
  lockstep_add_loops(lockstep_kernels avx512_bf16 AVX-512 16 1 ${avx512} -mavx512bf16)
  lockstep_add_tiled_loops(lockstep_kernels amx "AVX-512 and AMX" avx512_bf16
    ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16)
endif()

# Instrumenting the loops is a third of a sanitized build, and is wasted on those that cannot run here.
if(LOCKSTEP_SANITIZE AND TARGET lockstep_loops_amx)
  file(READ /proc/cpuinfo processor LIMIT 8192)
  set(variants avx512 avx512_bf16 amx)
  set(features avx512bw avx512_bf16 amx_bf16)
  foreach(variant feature IN ZIP_LISTS variants features)
    if(NOT processor MATCHES " ${feature}")
      set_property(TARGET lockstep_loops_${variant} PROPERTY LOCKSTEP_UNINSTRUMENTED ON)
    endif()
  endforeach()
  # Where the instructions are there, nothing takes these.
  if(NOT processor MATCHES " avx512bw" OR processor MATCHES " avx512_bf16")
    set_property(TARGET lockstep_loops_emulated_bf16 PROPERTY LOCKSTEP_UNINSTRUMENTED ON)
  endif()
endif()
