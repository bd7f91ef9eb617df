# One static library per folder. What each links is the one-way order of the includes.
function(nostall_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/(main|inject)\\.c$")
  if(sources)
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${ARGN})
  endif()
endfunction()

nostall_folder(base Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
