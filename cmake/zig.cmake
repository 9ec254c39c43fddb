# Zig's Clang and libc++, for the system that the variable EDGEWISE_TARGET of the environment names.
# scripts/cross/build sets that, and installs all that is named here.
cmake_path(SET cross NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/cross)
string(REGEX MATCH "^([^-]+)-(.)([^-]+)" _ "$ENV{EDGEWISE_TARGET}")
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
string(TOUPPER ${CMAKE_MATCH_2} initial)
string(REPLACE Macos Darwin CMAKE_SYSTEM_NAME ${initial}${CMAKE_MATCH_3})

set(CMAKE_C_COMPILER ${cross}/tools/bin/zig-cc)
set(CMAKE_CXX_COMPILER ${cross}/tools/bin/zig-c++)
set(CMAKE_AR ${cross}/tools/bin/zig-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${cross}/tools/bin/zig-ranlib CACHE FILEPATH "")

set(CMAKE_FIND_ROOT_PATH ${cross}/$ENV{EDGEWISE_TARGET}-dependencies)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
list(APPEND CMAKE_PREFIX_PATH /)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Arm kernels have pages of up to 64 KB, and musl gives threads the stack size of the program.
  set(link -Wl,--gc-sections,-z,max-page-size=65536,-z,stack-size=8388608)
elseif(CMAKE_SYSTEM_NAME STREQUAL Darwin)
  set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")  # Nothing for macOS is installed from here.
else()
  set(CMAKE_RC_COMPILER ${cross}/tools/bin/zig-cc)  # Only its presence matters.
  set(CMAKE_RC_COMPILE_OBJECT "${cross}/tools/bin/zig rc /fo <OBJECT> -- <SOURCE>")
endif()
set(CMAKE_STRIP true CACHE FILEPATH "")  # The linker has done that.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "${link}")
endforeach()
