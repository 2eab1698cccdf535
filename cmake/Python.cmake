# Finds the Python that the extension is for.

if(NOT ONECOPY_WINDOWS_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  return()
endif()

# A cross-build. The build runs in a Linux Python of the same version, and only the headers and the DLL differ.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(Python_INCLUDE_DIRS "${ONECOPY_WINDOWS_PYTHON}/include")
add_library(Python::Module INTERFACE IMPORTED)
target_compile_definitions(Python::Module INTERFACE MS_WIN64)
target_include_directories(Python::Module INTERFACE "${Python_INCLUDE_DIRS}")
target_link_libraries(Python::Module
  INTERFACE "${ONECOPY_WINDOWS_PYTHON}/python${Python_VERSION_MAJOR}${Python_VERSION_MINOR}.dll")
