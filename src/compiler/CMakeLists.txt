# Sessions need no importer and no planner. The two libraries below each add an open_planner()
# and a map_model().
file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB session_sources CONFIGURE_DEPENDS ../session/*.cc)
list(FILTER session_sources EXCLUDE REGEX "/no_planner\\.cc$")
set(session_needs
  edgewise_container edgewise_cpu edgewise_exec edgewise_opencl edgewise_qnn edgewise_timings)

add_library(edgewise_session OBJECT ${session_sources})
target_link_libraries(edgewise_session PRIVATE ${session_needs})
set_property(SOURCE ../session/version.cc PROPERTY COMPILE_DEFINITIONS EDGEWISE_VERSION="${PROJECT_VERSION}")

edgewise_library(execute_only
  SOURCES ../session/no_planner.cc $<TARGET_OBJECTS:edgewise_session>
  USES edgewise_base
  PRIVATELY_USES ${session_needs})

edgewise_library(api
  SOURCES ${sources} $<TARGET_OBJECTS:edgewise_session>
  USES edgewise_base
  PRIVATELY_USES ${session_needs} edgewise_frontend edgewise_opencl_planning edgewise_legalize edgewise_plan
                 edgewise_qnn_planning edgewise_quantize edgewise_report edgewise_export edgewise_data deps::json)
add_library(edgewise::edgewise ALIAS edgewise_api)
