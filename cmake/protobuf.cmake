# Gives a target the encoder for FOLDER/NAME.proto, which it includes as <NAME.pb-c.h>.
function(lockstep_protobuf target folder name)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${folder} --c_out=${generated} ${name}.proto
    DEPENDS ${folder}/${name}.proto VERBATIM)
  add_library(lockstep_${name}_schema STATIC ${generated}/${name}.pb-c.c)
  target_include_directories(lockstep_${name}_schema SYSTEM PUBLIC ${generated})
  target_link_libraries(lockstep_${name}_schema PUBLIC PkgConfig::PROTOBUF_C)
  target_link_libraries(${target} PRIVATE lockstep_${name}_schema)
endfunction()
