# find_package(hip). Link hip::host to call HIP, or hip::device to compile C++ sources as HIP too.

include("${CMAKE_CURRENT_LIST_DIR}/bellpull.cmake")
if(_bellpull_problem)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "${_bellpull_problem}")
  return()
endif()

set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(HIP_LIB_INSTALL_DIR "${hip_LIB_INSTALL_DIR}")
set(hip_INCLUDE_DIR "${HIP_INCLUDE_DIR}")
foreach(_bellpull_name hip HIP)
  set(${_bellpull_name}_INCLUDE_DIRS "${HIP_INCLUDE_DIR}")
  set(${_bellpull_name}_BIN_INSTALL_DIR "${HIP_PACKAGE_PREFIX_DIR}/bin")
  set(${_bellpull_name}_LIBRARIES hip::host hip::device)
  set(${_bellpull_name}_LIBRARY hip::host hip::device)
endforeach()

if(TARGET hip::device)
  return()
endif()
_bellpull_add_targets(hip)

foreach(_bellpull_name AMDGPU_TARGETS CMAKE_HIP_ARCHITECTURES)
  if(NOT GPU_TARGETS)
    set(GPU_TARGETS "${${_bellpull_name}}")
  endif()
endforeach()
if(NOT GPU_TARGETS)
  include("${CMAKE_CURRENT_LIST_DIR}/gpus.cmake")
  _bellpull_find_gpus(GPU_TARGETS)
endif()

list(TRANSFORM GPU_TARGETS PREPEND "--offload-arch=" OUTPUT_VARIABLE _bellpull_architectures)
set_target_properties(hip::device PROPERTIES
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:-xhip;${_bellpull_architectures}>"
  INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:CXX>:${_bellpull_link_options};${_bellpull_architectures}>")
