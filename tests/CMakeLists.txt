# C tests: each file in unit/ is one program. Exit status 77 means "cannot run here".
add_subdirectory(unit)
add_subdirectory(${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/bench)
if(NOSTALL_RECORDER)
  add_subdirectory(fake)
  add_subdirectory(stacks)
  add_subdirectory(analysis)
endif()
