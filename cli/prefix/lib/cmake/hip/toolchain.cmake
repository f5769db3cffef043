# `cmake --toolchain` with this file makes both enable_language(HIP) and find_package(hip) use bellpull.

get_filename_component(CMAKE_HIP_COMPILER_ROCM_ROOT "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(hip_DIR "${CMAKE_CURRENT_LIST_DIR}" CACHE PATH "The folder of hip-config.cmake")

# CMake would identify the compiler by linking a program, for which clang wants AMD's library.
set(CMAKE_HIP_COMPILER_ID_TEST_FLAGS_FIRST "-v -c")

if(NOT DEFINED CMAKE_HIP_ARCHITECTURES)
  set(_bellpull_gpus ${GPU_TARGETS} ${AMDGPU_TARGETS})
  if(NOT _bellpull_gpus)
    include("${CMAKE_CURRENT_LIST_DIR}/gpus.cmake")
    _bellpull_find_gpus(_bellpull_gpus)
  endif()
  set(CMAKE_HIP_ARCHITECTURES "${_bellpull_gpus}" CACHE STRING "HIP architectures")
  list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_HIP_ARCHITECTURES)
endif()
