# Sessions call the compiler through open_jit() and map_model() alone. The full library links the
# compiler, and the execute-only library has no_compiler.cc in its place.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/no_compiler\\.cc$")
set(needs edgewise_container edgewise_drivers edgewise_exec edgewise_timings edgewise_chat)
add_library(edgewise_session OBJECT ${sources})
target_link_libraries(edgewise_session PRIVATE ${needs})
target_compile_definitions(edgewise_session PRIVATE EDGEWISE_VERSION="${PROJECT_VERSION}")

edgewise_library(execute_only SOURCES no_compiler.cc $<TARGET_OBJECTS:edgewise_session>
  USES edgewise_base PRIVATELY_USES ${needs})
edgewise_library(api SOURCES $<TARGET_OBJECTS:edgewise_session>
  USES edgewise_base PRIVATELY_USES edgewise_compiler edgewise_evaluate ${needs})
add_library(edgewise::edgewise ALIAS edgewise_api)
