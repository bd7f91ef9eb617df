# Finds CUDA 13's driver, CUPTI and NVTX headers, in a toolkit or in NVIDIA's wheels.
# It defines the target cuda_headers, and NOSTALL_CUPTI_DIR: the folder of the matching libcupti,
# which the recorder tries last. Run with `cmake -P`, it only tells whether the headers exist.
# CMake's own FindCUDAToolkit is of no use here, because it rejects the wheels' layout.

cmake_policy(VERSION 3.22)

# A toolkit that the user names is the only one considered.
function(nostall_list_toolkits result)
  foreach(named "${CUDAToolkit_ROOT}" "$ENV{CUDAToolkit_ROOT}" "$ENV{CUDA_HOME}" "$ENV{CUDA_PATH}")
    if(NOT named STREQUAL "")
      set(${result} "${named}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  file(GLOB roots /usr/local/cuda /usr/local/cuda-13* /opt/cuda)
  find_program(nvcc nvcc NO_CACHE)
  if(nvcc)
    file(REAL_PATH "${nvcc}" nvcc)
    get_filename_component(root "${nvcc}/../.." ABSOLUTE)
    list(PREPEND roots "${root}")
  endif()
  set(${result} "${roots}" PARENT_SCOPE)
endfunction()

function(nostall_list_wheels result)
  if(Python_EXECUTABLE)
    set(python "${Python_EXECUTABLE}")
  else()
    find_program(python python3 HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.venv/bin" NO_CACHE)
  endif()
  # sys.path rather than site-packages, since pip keeps build requirements in an overlay.
  execute_process(
    COMMAND "${python}" -c "import sys; print(';'.join(p + '/nvidia/cu13' for p in sys.path if p))"
    OUTPUT_VARIABLE roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${roots}" PARENT_SCOPE)
endfunction()

# Sets `result` to the include folders under `root`, or to nothing if a header is missing or old.
function(nostall_headers_under root result)
  set(${result} "" PARENT_SCOPE)
  set(folders "")
  foreach(header cuda.h cupti.h crt/host_defines.h nvtx3/nvToolsExt.h)
    unset(folder)
    find_path(folder ${header} PATHS "${root}" NO_DEFAULT_PATH NO_CACHE
              PATH_SUFFIXES include targets/x86_64-linux/include extras/CUPTI/include)
    if(NOT folder)
      return()
    endif()
    list(APPEND folders "${folder}")
  endforeach()
  list(GET folders 0 folder)
  file(STRINGS "${folder}/cuda.h" is_13 REGEX "^#define CUDA_VERSION +13[0-9][0-9][0-9]")
  if(is_13)
    list(REMOVE_DUPLICATES folders)
    set(${result} "${folders}" PARENT_SCOPE)
  endif()
endfunction()

function(nostall_find_cuda root_result includes_result)
  nostall_list_toolkits(toolkits)
  nostall_list_wheels(wheels)
  # A wheel is built from the pinned headers, so that it is the same wherever it was built.
  if(SKBUILD)
    set(roots ${wheels} ${toolkits})
  else()
    set(roots ${toolkits} ${wheels})
  endif()
  foreach(root IN LISTS roots)
    nostall_headers_under("${root}" includes)
    if(includes)
      set(${root_result} "${root}" PARENT_SCOPE)
      set(${includes_result} "${includes}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR
    "The recorder needs CUDA 13's headers with CUPTI and NVTX, and neither a toolkit nor Python's "
    "environment has them. Run `scripts/setup cuda-headers` to fetch them, set CUDA_HOME to a "
    "toolkit, or pass -DNOSTALL_RECORDER=OFF for a build that only reads profiles.")
endfunction()

nostall_find_cuda(NOSTALL_CUDA_ROOT NOSTALL_CUDA_INCLUDES)
message(STATUS "CUDA headers: ${NOSTALL_CUDA_INCLUDES}")
if(CMAKE_SCRIPT_MODE_FILE)
  return()
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${NOSTALL_CUDA_INCLUDES})

# A wheel gets no such path: its build environment is deleted, and anyone could put a library there.
set(NOSTALL_CUPTI_DIR "")
find_file(NOSTALL_CUPTI_LIBRARY libcupti.so.13 PATHS "${NOSTALL_CUDA_ROOT}" NO_DEFAULT_PATH NO_CACHE
          PATH_SUFFIXES lib64 lib targets/x86_64-linux/lib extras/CUPTI/lib64)
if(NOSTALL_CUPTI_LIBRARY AND NOT SKBUILD)
  get_filename_component(NOSTALL_CUPTI_DIR "${NOSTALL_CUPTI_LIBRARY}" DIRECTORY)
endif()
