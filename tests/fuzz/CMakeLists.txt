# With libFuzzer in the build that scripts/fuzz makes; in any other, they replay files.
add_library(fuzz_support STATIC compile.c fuzz.c)
target_link_libraries(fuzz_support PUBLIC lockstep_engine)
if(LOCKSTEP_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
  # No target reaches the CPU's loops, and instrumenting them takes many minutes.
  get_property(loops DIRECTORY ${PROJECT_SOURCE_DIR}/kernels/cpu PROPERTY BUILDSYSTEM_TARGETS)
  set_property(TARGET ${loops} PROPERTY LOCKSTEP_UNINSTRUMENTED ON)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

foreach(name cifar config csv graph idx lzf mask matlab npy npz onnx photo report safetensors)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()
