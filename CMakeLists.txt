cmake_minimum_required(VERSION 3.22)
find_program(any_compiler NAMES cc gcc clang NO_CACHE)
if(NOT any_compiler AND NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  message(FATAL_ERROR "Lockstep needs a C compiler. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install build-essential\n")
endif()
project(Lockstep VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Trains neural networks on any number of MPI ranks, within a memory cap")

option(LOCKSTEP_TESTS "Build the tests" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
set(LOCKSTEP_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
include(cmake/embed.cmake)
include(cmake/dependencies.cmake)
include(cmake/protobuf.cmake)

# What every target of the project is compiled with.
add_library(lockstep_flags INTERFACE)
target_include_directories(lockstep_flags INTERFACE . engine include)
target_compile_definitions(lockstep_flags INTERFACE _GNU_SOURCE)
target_compile_options(lockstep_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wvla;-Wmissing-prototypes;-fno-math-errno>"
  "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${LOCKSTEP_WERROR}>>:-Werror>")
target_link_options(lockstep_flags INTERFACE $<HOST_LINK:LINKER:--build-id>) # ranks compare it
if(LOCKSTEP_SANITIZE)
  set(sanitize -fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  set(instrumented "$<NOT:$<BOOL:$<TARGET_PROPERTY:LOCKSTEP_UNINSTRUMENTED>>>")
  target_compile_options(lockstep_flags INTERFACE
    "$<$<AND:$<COMPILE_LANGUAGE:C,CXX>,${instrumented}>:${sanitize}>")
  target_link_options(lockstep_flags INTERFACE ${sanitize})
endif()

add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(packaging)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
