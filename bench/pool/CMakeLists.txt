# It is linked against the fake only for the driver's name, and finds the real one at run time.
add_executable(pool_measure measure.c)
target_include_directories(pool_measure PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(pool_measure PRIVATE nostall::nostall fake_cuda base)
set_target_properties(pool_measure PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib)
