# The command's own files. The tests and the fuzzers use them even where the command is not built.
file(GLOB sources CONFIGURE_DEPENDS files/*.cc)
add_library(edgewise_cli_files STATIC EXCLUDE_FROM_ALL ${sources})
target_include_directories(edgewise_cli_files PUBLIC .)
target_link_libraries(edgewise_cli_files PUBLIC edgewise_public deps::fmt PRIVATE deps::xxhash)
if(NOT EDGEWISE_CLI)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(edgewise_cli ${sources})
target_link_libraries(edgewise_cli PRIVATE
  edgewise_cli_files deps::cli11 deps::json JPEG::JPEG PNG::PNG)
set_target_properties(edgewise_cli PROPERTIES
  OUTPUT_NAME edgewise
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  UNITY_BUILD ON  # CLI11 is slow to compile, so it is compiled once.
  UNITY_BUILD_BATCH_SIZE 0)
if(WIN32)
  target_sources(edgewise_cli PRIVATE ${PROJECT_SOURCE_DIR}/src/base/platform/utf8.rc)
endif()
