target_sources(lockstep_engine PRIVATE
  dims.c from_json.c graph.c onnx.c op.c print.c rewrite.c to_json.c verify.c)
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
lockstep_protobuf(lockstep_engine ${ONNX_SCHEMA_DIR} onnx)
