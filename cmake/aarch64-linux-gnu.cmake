# Debian's and Ubuntu's g++-aarch64-linux-gnu, with tests run by qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# The script makes the second folder. Where it cannot, its libraries are built from their sources.
if(NOT CMAKE_PROJECT_NAME STREQUAL CMAKE_TRY_COMPILE)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/sysroot)
endif()
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu ${CMAKE_CURRENT_LIST_DIR}/../build/sysroot-aarch64)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,sme-default-vector-length=64 -L /usr/aarch64-linux-gnu)
