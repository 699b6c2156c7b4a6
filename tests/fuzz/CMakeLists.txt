# With libFuzzer in the build that scripts/fuzz makes; in any other, they replay files.
add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC lockstep_engine)
if(LOCKSTEP_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

foreach(name cifar config csv idx lzf npy photo safetensors)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()
