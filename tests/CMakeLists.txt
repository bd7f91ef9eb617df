# C tests: each file in unit/ is one program. Exit status 77 means "cannot run here".
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/fake/CMakeLists.txt AND NOSTALL_RECORDER)
  add_subdirectory(fake)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/stacks/CMakeLists.txt AND NOSTALL_RECORDER)
  add_subdirectory(stacks)
endif()
