cmake_minimum_required(VERSION 3.20)
project(onecopy LANGUAGES CXX)

option(ONECOPY_PYTHON "Build the Python extension" ON)
option(ONECOPY_TESTS "Build the C++ tests" OFF)
option(ONECOPY_UNIFIED "Compile each folder as one file" OFF)
option(ONECOPY_STATIC "Link the C++ runtime in, for a wheel" OFF)
set(ONECOPY_WINDOWS_PYTHON "" CACHE PATH "For a cross-build: the folder of the Windows Python")
set(ONECOPY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Kernel.cmake)
include(cmake/Sources.cmake)

# Reading a record crosses several source files for each value.
if(NOT MINGW)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
endif()

if(ONECOPY_SANITIZE)
  add_compile_options(-fsanitize=${ONECOPY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ONECOPY_SANITIZE})
endif()

# ONECOPY_OS=posix gives Linux the layer that macOS gets, so that it can be tested.
if(WIN32)
  set(os_folders src/os/windows)
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT "$ENV{ONECOPY_OS}" STREQUAL "posix")
  set(os_folders src/os/posix src/os/linux)
else()
  set(os_folders src/os/posix src/os/portable)
endif()

onecopy_sources(core_sources ${os_folders} src/store src/json src/io src/image src/recording src/yolo
  src/records src/plan src/transforms src/render src/render/cpu src/render/cuda src/points src/engine)
add_library(onecopy_core STATIC ${core_sources})
target_include_directories(onecopy_core PUBLIC src)
onecopy_embed_kernel(${PROJECT_BINARY_DIR}/embedded)
target_include_directories(onecopy_core PRIVATE ${PROJECT_BINARY_DIR}/embedded)
# A fused multiply-add rounds differently, and pixels must not depend on the processor.
target_compile_options(onecopy_core PUBLIC -Wall -Wextra -ffp-contract=off)
target_link_libraries(onecopy_core PUBLIC ${ONECOPY_LIBRARIES} ${CMAKE_DL_LIBS})

if(ONECOPY_PYTHON)
  include(cmake/Python.cmake)
  find_package(nanobind CONFIG REQUIRED)
  onecopy_sources(binding_sources src/bindings src/bindings/store src/bindings/edits src/bindings/inherited
    src/bindings/pipeline src/bindings/recording)
  # Not the stable ABI: making records is the hot path, and needs the list and string macros.
  nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
  target_link_libraries(_core PRIVATE onecopy_core)
  if(WIN32)
    set_target_properties(_core PROPERTIES SUFFIX .pyd)
  else()
    target_compile_options(_core PRIVATE -fno-plt)
  endif()
  if(ONECOPY_STATIC AND WIN32)
    target_link_options(_core PRIVATE -static -s)
  elseif(ONECOPY_STATIC)
    # torch and Pillow load their own copies of these libraries, which must never be taken for ours.
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };")
    target_link_options(_core PRIVATE -static-libstdc++ "LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map")
  endif()
  set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _core LIBRARY DESTINATION onecopy)
  # Python runs it at every start. It does nothing outside `onecopy run` and `onecopy profile`.
  install(FILES python/onecopy_run.pth DESTINATION .)
endif()

if(ONECOPY_TESTS)
  find_package(GTest)
  onecopy_require(GTest_FOUND GoogleTest libgtest-dev gtest)
  onecopy_sources(test_sources tests/cpp)
  add_executable(onecopy_tests ${test_sources})
  target_link_libraries(onecopy_tests PRIVATE onecopy_core GTest::gtest_main)
  # The tests load this in place of CUDA's libraries.
  onecopy_sources(stand_in_sources tests/cuda/stand_in)
  add_library(cuda_stand_in MODULE ${stand_in_sources})
  target_include_directories(cuda_stand_in PRIVATE src)
  # GCC 12's sanitizers guess the bounds of a module's dynamic thread-local block. If it lies 16 bytes into a
  # page, they take its neighbour's bytes for them, and crash. initial-exec makes no such block.
  target_compile_options(cuda_stand_in PRIVATE -Wall -Wextra -ffp-contract=off -ftls-model=initial-exec)
  target_link_libraries(cuda_stand_in PRIVATE JPEG::JPEG Threads::Threads)
  add_dependencies(onecopy_tests cuda_stand_in)
  target_compile_definitions(onecopy_tests PRIVATE CUDA_STAND_IN="$<TARGET_FILE:cuda_stand_in>")
  # These are compiled elsewhere. This only tells clang-tidy how.
  add_library(preloaded OBJECT EXCLUDE_FROM_ALL examples/five_failures/small_shm.cpp benchmarks/slow_storage.cpp
    src/os/portable/portable.cpp)
  target_include_directories(preloaded PRIVATE src)
endif()
