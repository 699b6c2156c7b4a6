# Builds the example against an installed Lockstep.
cmake_minimum_required(VERSION 3.22)
project(LockstepExample LANGUAGES C)

find_package(Lockstep 0.1 REQUIRED)
add_executable(train_and_predict train_and_predict.c)
target_link_libraries(train_and_predict PRIVATE Lockstep::lockstep)
