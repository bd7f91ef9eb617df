add_executable(html_made_up made_up.c)
target_link_libraries(html_made_up PRIVATE unit_support)
add_executable(html_within within.c)
target_link_libraries(html_within PRIVATE unit_support)
