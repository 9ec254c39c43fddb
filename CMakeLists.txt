cmake_minimum_required(VERSION 3.22)
# Hot loops are unrolled by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "Flags for release builds")
project(edgewise VERSION 0.1.0 LANGUAGES C CXX)

option(EDGEWISE_CLI "Build the edgewise command (needs libjpeg and libpng)" ON)
option(EDGEWISE_PYTHON "Build the Python module (needs nanobind)" OFF)
option(EDGEWISE_TESTS "Build the C++ tests, examples and microbenchmarks" OFF)
option(EDGEWISE_EXECUTE_ONLY "Of the two shared libraries, build only the small one" OFF)
option(EDGEWISE_CUDA "Let the libraries run on NVIDIA's GPUs (needs no CUDA to build)" ON)
option(EDGEWISE_EMULATE_AVX512 "Run the AVX-512 kernels through SIMDe, to test them anywhere" OFF)
set(EDGEWISE_BUNDLE "" CACHE PATH "A folder of runners/ and licenses/ to install; see scripts/release")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Dependencies.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -Werror=switch)

add_subdirectory(src)
include(cmake/SharedLibraries.cmake)

# The library as its users see it: all of its code, but only the public headers.
add_library(edgewise_public INTERFACE)
target_include_directories(edgewise_public INTERFACE include)
target_link_libraries(edgewise_public INTERFACE $<LINK_ONLY:edgewise_api>)

add_subdirectory(cli)
add_subdirectory(runner)
if(EDGEWISE_PYTHON)
  add_subdirectory(python)
endif()
if(EDGEWISE_TESTS)
  enable_testing()
  add_subdirectory(bench/kernels)
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(tests/threads)
endif()

include(cmake/Packaging.cmake)
include(cmake/Unity.cmake)
