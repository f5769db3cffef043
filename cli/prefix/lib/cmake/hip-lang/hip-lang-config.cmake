# enable_language(HIP) loads this from CMAKE_HIP_COMPILER_ROCM_ROOT, which hip/toolchain.cmake sets.

include("${CMAKE_CURRENT_LIST_DIR}/../hip/bellpull.cmake")
if(_bellpull_problem)
  # CMake asks quietly, and would not show the reason.
  message(FATAL_ERROR "${_bellpull_problem}")
endif()
# Each try_compile loads this file again, with an empty cache.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES HIP_INCLUDE_DIR)
# CMake gives no RPATH to a program that links only its language's runtime.
list(APPEND CMAKE_BUILD_RPATH "${hip_LIB_INSTALL_DIR}")

if(NOT TARGET hip-lang::device)
  _bellpull_add_targets(hip-lang)
  set_target_properties(hip-lang::device PROPERTIES
    INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:${_bellpull_link_options}>")
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
