# What the packages hip and hip-lang share. bellpull has no headers, so this finds AMD's, and their
# version chooses the library.

get_filename_component(HIP_PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
get_filename_component(hip_LIB_INSTALL_DIR "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)

find_path(HIP_INCLUDE_DIR hip/hip_version.h
  HINTS ${HIP_PATH} ${ROCM_PATH} ENV HIP_PATH ENV ROCM_PATH
  PATHS /opt/rocm /usr
  PATH_SUFFIXES include
  DOC "The folder of AMD's hip/hip_runtime.h")

set(_bellpull_problem "")
set(_bellpull_version 0)
if(EXISTS "${HIP_INCLUDE_DIR}/hip/hip_version.h")
  file(STRINGS "${HIP_INCLUDE_DIR}/hip/hip_version.h" _bellpull_version
    REGEX "^#define HIP_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" _bellpull_version "${_bellpull_version}")
  string(REPLACE ";" "." _bellpull_version "${_bellpull_version}")
  string(REGEX MATCH "^[0-9]+" _bellpull_major "${_bellpull_version}")
  if(NOT _bellpull_major MATCHES "^[67]$")
    set(_bellpull_problem
      "bellpull serves HIP 6 and 7, but ${HIP_INCLUDE_DIR} has the headers of ${_bellpull_version}.")
  endif()
else()
  set(_bellpull_problem
    "bellpull needs AMD's HIP headers. Set ROCM_PATH to the folder that holds include/hip.")
endif()

# Defines NAMESPACE::amdhip64, NAMESPACE::host and NAMESPACE::device.
function(_bellpull_add_targets namespace)
  set(library ${namespace}::amdhip64)
  set(shared "${hip_LIB_INSTALL_DIR}/libamdhip64.so.${_bellpull_major}")
  if(HIP_USE_STATIC_LIBS OR NOT EXISTS "${shared}")
    add_library(${library} STATIC IMPORTED)
    set_target_properties(${library} PROPERTIES
      IMPORTED_LOCATION "${hip_LIB_INSTALL_DIR}/libamdhip64.a"
      INTERFACE_LINK_LIBRARIES "pthread;dl;m")
    if(_bellpull_major EQUAL 6)
      set_target_properties(${library} PROPERTIES
        INTERFACE_LINK_OPTIONS "LINKER:--defsym=bellpull_hip_major=bellpull_hip_major_6")
    endif()
  else()
    add_library(${library} SHARED IMPORTED)
    set_target_properties(${library} PROPERTIES
      IMPORTED_LOCATION "${shared}"
      IMPORTED_SONAME "libamdhip64.so.${_bellpull_major}")
  endif()
  set_target_properties(${library} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${HIP_INCLUDE_DIR}")

  add_library(${namespace}::host INTERFACE IMPORTED)
  set_target_properties(${namespace}::host PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "__HIP_PLATFORM_AMD__=1"
    INTERFACE_LINK_LIBRARIES ${library})

  add_library(${namespace}::device INTERFACE IMPORTED)
  set_target_properties(${namespace}::device PROPERTIES INTERFACE_LINK_LIBRARIES ${namespace}::host)
endfunction()

# Without -no-hip-rt, clang would add AMD's library to the link.
set(_bellpull_link_options --hip-link -no-hip-rt)
