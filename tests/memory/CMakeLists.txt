# Tests of libnostall. They find the driver at run time, so the same programs run on the fake, as
# here, and on a real GPU, as in tests/gpu.
add_library(memory_harness OBJECT harness.c)
target_link_libraries(memory_harness PUBLIC memory fake_cuda)
target_include_directories(memory_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)

foreach(name adaptors arena counter frameworks graphs monitor peer_bugs pool resources stress surroundings)
  add_executable(memory_${name} ${name}.c)
  target_link_libraries(memory_${name} PRIVATE memory_harness)
  set_target_properties(memory_${name} PROPERTIES SKIP_BUILD_RPATH ON)
  add_test(NAME memory_${name} COMMAND memory_${name})
  set_tests_properties(memory_${name} PROPERTIES
    ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake TIMEOUT 300)
  list(APPEND memory_tests memory_${name})
endforeach()
add_custom_target(memory_tests DEPENDS ${memory_tests})
