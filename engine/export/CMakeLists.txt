find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)

target_sources(lockstep_engine PRIVATE export.c model_file.c onnx.c translate.c)
lockstep_protobuf(lockstep_engine ${ONNX_SCHEMA_DIR} onnx)
