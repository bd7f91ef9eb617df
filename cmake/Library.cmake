# libnostall.so, installed with its headers and with what CMake and pkg-config need to find it.
include(CMakePackageConfigHelpers)

add_library(nostall-library SHARED
  $<TARGET_OBJECTS:memory> $<TARGET_OBJECTS:zstd_core> $<TARGET_OBJECTS:zstd_api>
  $<TARGET_OBJECTS:chunks> $<TARGET_OBJECTS:bindings>)
set_target_properties(nostall-library PROPERTIES
  OUTPUT_NAME nostall EXPORT_NAME nostall SOVERSION 1)
nostall_exports(nostall-library memory)
target_link_libraries(nostall-library PRIVATE driver)
# Its threads and exit handlers outlive any dlclose. Its calls to itself need no indirection.
target_link_options(nostall-library PRIVATE -Wl,-z,nodelete -Wl,-Bsymbolic-functions)
target_include_directories(nostall-library INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
add_library(nostall::nostall ALIAS nostall-library)

if(SKBUILD)
  # A wheel turns a link into a copy, which a process could load beside the original. A linker
  # script serves -lnostall as well, and cannot be loaded.
  install(TARGETS nostall-library EXPORT nostall LIBRARY DESTINATION lib NAMELINK_SKIP)
  set(script ${PROJECT_BINARY_DIR}/linker-script/libnostall.so)
  file(GENERATE OUTPUT ${script} CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:nostall-library>)\n")
  install(FILES ${script} DESTINATION lib)
else()
  install(TARGETS nostall-library EXPORT nostall LIBRARY DESTINATION lib)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
install(EXPORT nostall NAMESPACE nostall:: FILE nostall-config.cmake DESTINATION lib/cmake/nostall)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/nostall-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
configure_file(${CMAKE_CURRENT_LIST_DIR}/nostall.pc.in ${PROJECT_BINARY_DIR}/nostall.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nostall-config-version.cmake DESTINATION lib/cmake/nostall)
install(FILES ${PROJECT_BINARY_DIR}/nostall.pc DESTINATION lib/pkgconfig)
