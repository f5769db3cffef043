# Sets `variable` to this machine's GPUs, or else to the simulator's. clang's own default is a GPU
# that bellpull does not support.
function(_bellpull_find_gpus variable)
  execute_process(COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../bin/bellpull" info --json
    OUTPUT_VARIABLE report ERROR_QUIET)
  string(REGEX MATCHALL "\"target\": *\"gfx[0-9a-f]+" gpus "${report}")
  list(TRANSFORM gpus REPLACE "^.*\"" "")
  list(REMOVE_DUPLICATES gpus)
  if(NOT gpus)
    set(gpus gfx1100)
  endif()
  message(STATUS "GPU_TARGETS is not set, so HIP is compiled for ${gpus}")
  set(${variable} "${gpus}" PARENT_SCOPE)
endfunction()
