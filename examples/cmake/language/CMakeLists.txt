# HIP as a language.
cmake_minimum_required(VERSION 3.21)
project(language LANGUAGES HIP)
set(CMAKE_HIP_STANDARD 17)

add_executable(saxpy ../../hip/saxpy.hip)
