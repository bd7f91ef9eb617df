# Tests of the Zstd decoder and encoder. The kernels' own source runs in an emulator of warps and
# teams. The same programs run on a real GPU in tests/gpu.
add_library(zstd_emulator STATIC emulator.c emulated_kernels.c samples.c)
target_link_libraries(zstd_emulator PUBLIC zstd_core)
target_include_directories(zstd_emulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
# Streams are read as words.
target_compile_options(zstd_emulator PRIVATE -fno-strict-aliasing)

add_executable(zstd_seeds seeds.c)
target_link_libraries(zstd_seeds PRIVATE zstd_emulator)

# tests/fuzz/run builds and runs these. Other builds only compile them, for the warnings and the
# linter.
foreach(name zstd lz4)
  if(TARGET fuzzers)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name} zstd_seeds)
    # The scheduler's edges say nothing about an input, and counting them takes most of the time.
    set_source_files_properties(emulator.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
  else()
    add_library(fuzz_${name} OBJECT fuzz_${name}.c)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE zstd_emulator)
endforeach()

if(NOT NOSTALL_RECORDER)
  return()
endif()

add_library(zstd_emulated_gpu OBJECT emulated_gpu.c)
target_link_libraries(zstd_emulated_gpu PUBLIC zstd_emulator zstd_api)
target_link_options(zstd_emulated_gpu INTERFACE -Wl,--wrap=driver_load_kernels)

add_library(zstd_support OBJECT support.c)
target_link_libraries(zstd_support PUBLIC zstd_emulator zstd_api fake_cuda)

foreach(name calls decoding dictionaries encoding lz4 refusals verdicts)
  add_executable(zstd_${name} ${name}.c)
  target_link_libraries(zstd_${name} PRIVATE zstd_support zstd_emulated_gpu)
  set_target_properties(zstd_${name} PROPERTIES SKIP_BUILD_RPATH ON)
  add_test(NAME zstd_${name} COMMAND zstd_${name})
  set_tests_properties(zstd_${name} PROPERTIES
    ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake TIMEOUT 300)
endforeach()

# The command, with the emulator for its GPU.
add_executable(zstd_emulated_command ${PROJECT_SOURCE_DIR}/src/cli/main.c)
target_link_libraries(zstd_emulated_command PRIVATE cli zstd_emulated_gpu)
