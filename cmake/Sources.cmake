# Sets `result` to the sources in the given folders.
#
# With ONECOPY_UNIFIED each folder becomes one file, so that its headers are read once. That halves the
# time of clang-tidy and of the sanitized builds. clang's analyzer follows includes only from a file
# whose name has "UnifiedSource" in it.
function(onecopy_sources result)
  set(all "")
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
    if(ONECOPY_UNIFIED)
      set(includes ${sources})
      # Highway includes these again by itself, once for each instruction set.
      list(FILTER includes EXCLUDE REGEX "/(kernels|scan)\\.cpp$")
      list(REMOVE_ITEM sources ${includes})
      list(TRANSFORM includes REPLACE "(.+)" "#include \"\\1\"\n")
      string(JOIN "" text ${includes})
      string(MAKE_C_IDENTIFIER "${folder}" name)
      file(CONFIGURE OUTPUT "UnifiedSource_${name}.cpp" CONTENT "${text}")
      list(APPEND sources "${PROJECT_BINARY_DIR}/UnifiedSource_${name}.cpp")
    endif()
    list(APPEND all ${sources})
  endforeach()
  set(${result} ${all} PARENT_SCOPE)
endfunction()
