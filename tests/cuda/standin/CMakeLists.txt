enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE -O1) # half the time to compile, and the tests are short
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO -O1)
set(cuda_dir ${PROJECT_SOURCE_DIR}/kernels/cuda)

add_library(standin_flags INTERFACE)
target_link_libraries(standin_flags INTERFACE lockstep_kernels)
target_include_directories(standin_flags SYSTEM INTERFACE
  $<TARGET_PROPERTY:lockstep_cuda_host,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
target_compile_options(standin_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>>")

add_library(standin_runtime OBJECT convolution.cc cublaslt.cc cudnn.cc gpu.cc launch.cc
  memory.cc nccl.cc nvml.cc streams.cc threads.cc)
target_link_libraries(standin_runtime PUBLIC standin_flags)
set_source_files_properties(threads.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_source_files_properties(convolution.cc PROPERTIES COMPILE_OPTIONS -O3)

# A GPU faults on a vector load that is not aligned, so here too every one is checked. The rest of
# UndefinedBehaviorSanitizer would double the time that these templates take to compile.
set(device_code -xc++ -include ${CMAKE_CURRENT_SOURCE_DIR}/device_code.h
  -Wno-unknown-pragmas -fno-strict-aliasing
  -fno-sanitize=undefined -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error)

get_target_property(kernel_sources lockstep_cuda_host KERNEL_SOURCES)
list(TRANSFORM kernel_sources PREPEND ${cuda_dir}/)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${device_code}")
add_library(standin_kernels OBJECT ${kernel_sources})
target_link_libraries(standin_kernels PUBLIC standin_flags)

# A liblockstep-cuda.so in build/tests/cuda/modules/NAME. It is never installed. Objects from the source file
# `replaced` are left out.
function(standin_module name replaced)
  set(objects $<TARGET_OBJECTS:lockstep_cuda_host> $<TARGET_OBJECTS:standin_kernels>)
  list(TRANSFORM objects REPLACE "(.+)" "$<FILTER:\\1,EXCLUDE,/${replaced}>")
  add_library(${name} MODULE ${objects} ${ARGN})
  target_link_libraries(${name} PRIVATE standin_runtime ${CUDNN_LIBRARY} ${CMAKE_DL_LIBS})
  set(wrapped Create Destroy SetStream BackendCreateDescriptor BackendDestroyDescriptor
    BackendSetAttribute BackendGetAttribute BackendFinalize BackendExecute)
  list(TRANSFORM wrapped PREPEND LINKER:--wrap=cudnn)
  target_link_options(${name} PRIVATE ${wrapped} LINKER:--as-needed,-Bsymbolic,-z,nodelete)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME lockstep-cuda
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda/modules/${name})
  add_custom_command(TARGET ${name} POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda/modules/${name}
    COMMAND ${CMAKE_COMMAND} -E create_symlink liblockstep-cuda.so libnvidia-ml.so.1)
endfunction()

standin_module(standin none)
if(LOCKSTEP_SANITIZE)
  return() # the planted faults are tried in the other build
endif()

# The stand-in with one fault planted in a copy of one of the back end's files.
function(plant name file right wrong)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cuda_dir}/${file})
  file(READ ${cuda_dir}/${file} source)
  string(REPLACE "${right}" "${wrong}" faulty "${source}")
  if(faulty STREQUAL source)
    message(FATAL_ERROR "cannot plant ${name}: ${file} no longer has '${right}'")
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted/${name}/${file})
  file(CONFIGURE OUTPUT ${copy} CONTENT "${faulty}" @ONLY)
  set_source_files_properties(${copy} PROPERTIES COMPILE_OPTIONS -w)
  if(file MATCHES "cu$")
    set_source_files_properties(${copy} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${device_code}")
  endif()
  standin_module(${name} ${file} ${copy})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

plant(no_event_wait queues.c "= cudaStreamWaitEvent(" "= stream == LS_SUM_STREAM ? 0 : cudaStreamWaitEvent(")
plant(no_barrier elementwise.cu "__syncthreads();" "")
plant(short_workspace backend.c "+= taken.workspace" "+= taken.workspace / 2")
plant(host_read queues.c "cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToHost, on)"
  "(__builtin_memcpy(to, from, bytes), 0)")
# Rank 1 leaves one value out of each sum.
plant(mismatched_collectives collectives.c "ncclAllReduce(data, data, (size_t)count,"
  "ncclAllReduce(data, data, count - ({ int rank; ncclCommUserRank(device->communicator, &rank); rank == 1; }),")
plant(overrun loss.cu "store_one(work, LS_DX, i," "store_one(work, LS_DX, i + 1,")

# Faults that give wrong gradients, and nothing else.
set(strided_weights "desc->kind == LS_CONV_GRAD_WEIGHTS && desc->window.size.h == 3 && desc->window.stride.h == 2")
plant(zero_gradient planner.c "&(float){1}" "&(float){${strided_weights} ? 0 : 1}")
plant(doubled_gradient planner.c "&(float){1}" "&(float){${strided_weights} ? 2 : 1}")
plant(no_residual_gradient planner.c "desc->gradient.adds_to_dx ? 1 : 0" "0")
plant(rank_left_out collectives.c "    ncclResult_t result =\n        ncclAllReduce("
  "int rank; ncclCommUserRank(device->communicator, &rank);
  if (rank == 1 && how == LS_SUM_INT32) cudaMemsetAsync(data, 0, 4 * count, device->streams[LS_SUM_STREAM]);
  ncclResult_t result = ncclAllReduce(")
