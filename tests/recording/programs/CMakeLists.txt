# The programs that the tests record. They are optimised, as users' programs are, and have lines.
foreach(name endings memory processes ranges stalls work)
  add_executable(recorded_${name} ${name}.c scenario.c)
  set_target_properties(recorded_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/programs)
  target_compile_options(recorded_${name} PRIVATE -g -O2)
  target_link_libraries(recorded_${name} PRIVATE fake_cuda base)
endforeach()
target_link_libraries(recorded_processes PRIVATE fake_cupti)
