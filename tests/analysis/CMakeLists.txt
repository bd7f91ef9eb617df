add_executable(recorded_shapes shapes.c)
set_target_properties(recorded_shapes PROPERTIES
  OUTPUT_NAME shapes RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/programs)
target_link_libraries(recorded_shapes PRIVATE scenario)
