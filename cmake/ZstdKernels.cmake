# Compiles the Zstd kernels with the nvcc that lies beside CUDA's headers, and embeds them in the
# target zstd_api. Without a working one the library is built all the same, and decodes on the CPU.
set(NOSTALL_GPU_CODES 90 CACHE STRING
    "GPUs that get machine code, such as 80;90;120. The driver compiles PTX for all others.")
if(NOSTALL_SANITIZE)
  return() # Those builds are for tests, which run the kernels' source on the host.
endif()

set(nvcc ${NOSTALL_CUDA_ROOT}/bin/nvcc -allow-unsupported-compiler)
execute_process(COMMAND ${nvcc} -E -x cu /dev/null RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
if(failed)
  message(WARNING
    "${NOSTALL_CUDA_ROOT}/bin/nvcc is missing, or has no C++ compiler to work with. Zstd will be "
    "decoded on the CPU only. Install g++, and run `scripts/setup nvcc` if there is no toolkit.")
  return()
endif()

set(codes -gencode arch=compute_75,code=compute_75)
foreach(code IN LISTS NOSTALL_GPU_CODES)
  list(APPEND codes -gencode arch=compute_75,code=sm_${code})
endforeach()
if(NOSTALL_WERROR)
  list(APPEND nvcc -Werror all-warnings)
endif()
set(folder ${PROJECT_SOURCE_DIR}/src/zstd)
set(fatbin ${PROJECT_BINARY_DIR}/zstd_kernels.fatbin)
file(GLOB sources CONFIGURE_DEPENDS
  ${folder}/encode/* ${folder}/format/* ${folder}/kernels/* ${folder}/lz4/* ${folder}/verdict/*)
add_custom_command(OUTPUT ${fatbin}
  COMMAND ${nvcc} -fatbin ${codes} -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
          -o ${fatbin} ${folder}/kernels/kernels.cu
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/include/nostall/zstd.h
  COMMENT "Compiling the Zstd kernels" VERBATIM)
target_sources(zstd_api PRIVATE ${fatbin})
set_source_files_properties(${folder}/api/image.c PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS ZSTD_FATBIN="${fatbin}")
