# Damaged profiles are tried from C, so that the sanitizers see it. The rest is driven by pytest.
add_executable(faults_damaged_profile damaged_profile.c)
target_link_libraries(faults_damaged_profile PRIVATE import unit_support)
add_test(NAME faults_damaged_profile
         COMMAND faults_damaged_profile ${PROJECT_SOURCE_DIR}/tests/profiles/free_host.nostall)
set_tests_properties(faults_damaged_profile PROPERTIES TIMEOUT 300)

if(NOT NOSTALL_RECORDER)
  return()
endif()

add_executable(faults_steps programs/steps.c)
target_link_libraries(faults_steps PRIVATE scenario fake_cupti)
target_include_directories(faults_steps PRIVATE ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(faults_steps PROPERTIES
  OUTPUT_NAME steps RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/programs)

add_library(faults_interrupter MODULE programs/interrupter.c)
target_link_libraries(faults_interrupter PRIVATE base)
set_target_properties(faults_interrupter PROPERTIES
  OUTPUT_NAME interrupter LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake/programs)
