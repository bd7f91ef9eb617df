# Finds the CUDA, CUPTI and NVTX headers and offers them as the target cuda_headers.
find_path(NOSTALL_CUDA_INCLUDE cupti.h PATHS /usr/local/cuda/include REQUIRED)
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${NOSTALL_CUDA_INCLUDE})
set(NOSTALL_CUPTI_DIR "")
