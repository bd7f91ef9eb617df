# A project of its own, which finds an installed nostall:
#   cmake -S examples/library -B build-example -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(nostall_examples C CXX)

find_package(nostall 0.1 REQUIRED)

add_executable(tracking tracking.c)
target_link_libraries(tracking PRIVATE nostall::nostall)

add_executable(workspace workspace.cpp)
target_compile_features(workspace PRIVATE cxx_std_17)
target_link_libraries(workspace PRIVATE nostall::nostall)
