# Finds the native libraries, from the system or from conda, and lists them in ONECOPY_LIBRARIES.

# An optional last argument is the package's name on conda-forge.
function(onecopy_require found name debian_package)
  if(NOT ${found})
    set(conda "")
    if(ARGN)
      set(conda "or with:\n  conda install -c conda-forge ${ARGN}\n")
    endif()
    message(FATAL_ERROR "onecopy needs ${name}. Install it with:\n"
                        "  sudo apt-get install ${debian_package}\n${conda}")
  endif()
endfunction()

if(DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_PREFIX_PATH "$ENV{CONDA_PREFIX}")
endif()

find_package(Threads REQUIRED)
find_package(simdjson CONFIG QUIET)
onecopy_require(simdjson_FOUND simdjson libsimdjson-dev simdjson)
find_package(JPEG QUIET)
onecopy_require(JPEG_FOUND libjpeg-turbo libjpeg-dev libjpeg-turbo)
find_package(ZLIB QUIET)
onecopy_require(ZLIB_FOUND zlib zlib1g-dev zlib)

# These ship no CMake package on every distribution.
find_path(XXHASH_INCLUDE xxhash.h)
onecopy_require(XXHASH_INCLUDE xxHash libxxhash-dev xxhash)
find_path(FAST_FLOAT_INCLUDE fast_float/fast_float.h)
onecopy_require(FAST_FLOAT_INCLUDE fast_float libfast-float-dev fast_float)
find_path(SPNG_INCLUDE spng.h)
find_library(SPNG_LIBRARY NAMES spng spng_static)
onecopy_require(SPNG_INCLUDE libspng libspng-dev)
find_path(HWY_INCLUDE hwy/highway.h)
find_library(HWY_LIBRARY hwy)
onecopy_require(HWY_INCLUDE Highway libhwy-dev libhwy)
find_path(WEBP_INCLUDE webp/decode.h)
find_library(WEBP_LIBRARY webp)
onecopy_require(WEBP_INCLUDE libwebp libwebp-dev libwebp)
include_directories(SYSTEM ${WEBP_INCLUDE} ${XXHASH_INCLUDE} ${FAST_FLOAT_INCLUDE} ${SPNG_INCLUDE} ${HWY_INCLUDE})

if(SPNG_LIBRARY MATCHES "spng_static")
  add_compile_definitions(SPNG_STATIC)
endif()

set(ONECOPY_LIBRARIES simdjson::simdjson JPEG::JPEG ${SPNG_LIBRARY} ZLIB::ZLIB ${WEBP_LIBRARY}
    ${HWY_LIBRARY} Threads::Threads)
