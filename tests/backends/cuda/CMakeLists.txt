# The stand-in runs this machine's compiler, and switches stacks behind a sanitizer's back.
if(NOT EDGEWISE_CUDA OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR CMAKE_CROSSCOMPILING
   OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()

# One library that answers as both NVIDIA's driver and NVRTC.
add_library(cuda_stand_in SHARED stand_in/compiler.cpp stand_in/driver.cpp stand_in/threads.cpp)
set_target_properties(cuda_stand_in PROPERTIES CXX_VISIBILITY_PRESET default UNITY_BUILD ON)
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(cuda_stand_in PRIVATE -U_FORTIFY_SOURCE)  # It forbids jumps between stacks.
target_compile_definitions(cuda_stand_in PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" OWN_FILE="$<TARGET_FILE:cuda_stand_in>"
  EMULATION_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/stand_in/emulation.h")
target_link_libraries(cuda_stand_in PRIVATE ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.cc)
target_sources(edgewise_tests PRIVATE ${sources})
add_dependencies(edgewise_tests cuda_stand_in)
file(GENERATE OUTPUT cuda_paths.h CONTENT "\
#define STAND_IN \"$<TARGET_FILE:cuda_stand_in>\"
#define TOOLS \"${PROJECT_SOURCE_DIR}/.venv\"
")
target_include_directories(edgewise_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
