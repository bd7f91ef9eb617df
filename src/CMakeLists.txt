# One static library per folder. What each links is the one-way order of the includes.
function(nostall_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/(main|inject)\\.c$")
  if(sources)
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${ARGN})
  endif()
endfunction()

# Limits what a shared library exports to the version script in that folder.
function(nostall_exports target folder)
  set(script ${PROJECT_SOURCE_DIR}/src/${folder}/exports.map)
  target_link_options(${target} PRIVATE -Wl,--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

nostall_folder(base Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
nostall_folder(profile base)
nostall_folder(knowledge profile)
include(knowledge/embed.cmake)
nostall_folder(source knowledge)
nostall_folder(xla knowledge)
nostall_folder(pack source xla)
nostall_folder(import source xla)
set_source_files_properties(import/jax/archive.c PROPERTIES
  OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/python/nostall/archives.py)
nostall_folder(analysis knowledge)
# The two halves of the simulation call each other for every event, and take less time as
# one unit. With sanitizers that unit is slow to compile.
if(NOT NOSTALL_SANITIZE)
  set_target_properties(analysis PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()
set_source_files_properties(analysis/replay/gpu.c analysis/replay/simulate.c PROPERTIES
  UNITY_GROUP simulation)
nostall_folder(report analysis)
nostall_folder(page report)
nostall_folder(export report)
include(page/assets.cmake)
set_source_files_properties(export/parquet.c PROPERTIES
  OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/python/nostall/columns.py)
# Not called zstd, which is libzstd's name.
add_library(zstd_core STATIC
  zstd/checksum.c zstd/cpu.c zstd/dictionary.c zstd/encode/schedule.c zstd/schedule.c zstd/survey.c)
target_link_libraries(zstd_core PUBLIC base)

if(NOSTALL_RECORDER)
  nostall_folder(driver base cuda_headers)
  target_compile_definitions(driver PUBLIC NOSTALL_RECORDER
                                    PRIVATE NOSTALL_CUPTI_DIR="${NOSTALL_CUPTI_DIR}")
  nostall_folder(record driver)
  add_library(nostall-record MODULE record/inject.c $<TARGET_OBJECTS:record>)
  target_link_libraries(nostall-record PRIVATE driver)
  # Its threads and handlers outlive any dlclose.
  target_link_options(nostall-record PRIVATE -Wl,-z,nodelete)
  nostall_exports(nostall-record record)
  install(TARGETS nostall-record LIBRARY DESTINATION lib)

  nostall_folder(memory driver)
  add_library(zstd_api STATIC
    zstd/api/decoder.c zstd/api/dictionary.c zstd/api/encoder.c zstd/api/host.c zstd/api/image.c
    zstd/api/module.c zstd/api/verdict.c)
  target_link_libraries(zstd_api PUBLIC zstd_core memory)
  include(../cmake/ZstdKernels.cmake)
  nostall_folder(chunks zstd_api)
  include(../cmake/GatherKernel.cmake)
  nostall_folder(bindings zstd_api)
  include(../cmake/Library.cmake)

  file(GLOB sources CONFIGURE_DEPENDS preload/*.c)
  add_library(nostall-preload MODULE ${sources} memory/account.c)
  target_link_libraries(nostall-preload PRIVATE base cuda_headers nostall-library)
  # The hooks that it hands out are its own, whoever else exports those names.
  target_link_options(nostall-preload PRIVATE -Wl,-Bsymbolic-functions -Wl,--no-as-needed)
  set_target_properties(nostall-preload PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  nostall_exports(nostall-preload preload)
  install(TARGETS nostall-preload LIBRARY DESTINATION lib)
  include(../cmake/PythonHook.cmake)
else()
  add_library(driver STATIC driver/probe.c)
  target_link_libraries(driver PUBLIC base)
endif()

nostall_folder(cli export page pack import driver zstd_core $<TARGET_NAME_IF_EXISTS:zstd_api>)
add_executable(nostall cli/main.c)
target_link_libraries(nostall PRIVATE cli)
install(TARGETS nostall RUNTIME DESTINATION bin)
