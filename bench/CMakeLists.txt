# Benchmarks in C. They are built with the tests, and run by hand.
add_executable(report_scale report_scale.c)
target_link_libraries(report_scale PRIVATE unit_support)
target_compile_definitions(report_scale PRIVATE NOSTALL_COMMAND="$<TARGET_FILE:nostall>")
add_dependencies(report_scale nostall)
