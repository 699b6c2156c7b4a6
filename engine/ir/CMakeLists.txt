target_sources(lockstep_engine PRIVATE
  dims.c from_json.c graph.c onnx.c op.c print.c rewrite.c to_json.c verify.c)
lockstep_protobuf(lockstep_engine ${ONNX_SCHEMA_DIR} onnx)
