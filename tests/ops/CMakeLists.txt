lockstep_test(test_ops SOURCES test_ops.c LIBRARIES lockstep_engine)

add_executable(list_ops list_ops.c)
target_link_libraries(list_ops PRIVATE lockstep_engine)
set_target_properties(list_ops PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
