add_custom_command(
  OUTPUT generated/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o generated ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
  DEPENDS schema.fbs)
edgewise_library(container
  SOURCES language_model.cc reader.cc writer.cc ${CMAKE_CURRENT_BINARY_DIR}/generated/schema_generated.h
  USES edgewise_program edgewise_graph
  PRIVATELY_USES deps::flatbuffers)
target_include_directories(edgewise_container SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
