# HIP as a package. The C++ compiler must be clang.
cmake_minimum_required(VERSION 3.21)
project(package LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(hip REQUIRED)

add_executable(version version.c)
target_link_libraries(version PRIVATE hip::host)

add_executable(saxpy ../../hip/saxpy.hip)
set_source_files_properties(../../hip/saxpy.hip PROPERTIES LANGUAGE CXX)
target_link_libraries(saxpy PRIVATE hip::device)
