# One library per folder. Without SOURCES, it has all those of the folder.
function(edgewise_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATELY_USES")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cc)
  endif()
  add_library(edgewise_${name} STATIC EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(edgewise_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATELY_USES})
endfunction()

# Adds a source that is compiled for a newer x86-64 processor and called only after a check.
function(edgewise_x86_source target source)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_sources(${target} PRIVATE ${source})
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
  endif()
endfunction()

# Keeps the compiler from fusing multiplies and adds, so that every processor gets the same bits.
function(edgewise_exact_floats)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
endfunction()

# A folder may use only those before it.
set(layers base ops graph program formats tokenizer chat frontend passes legalize exec plan export
           quantize backends report compiler evaluate session generate remote c_api)
foreach(folder ${layers})
  add_subdirectory(${folder})
endforeach()
list(JOIN layers , layers)
add_custom_target(check_layers ALL VERBATIM COMMAND ${CMAKE_COMMAND} -DLAYERS=${layers}
  -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)

# A build for size still compiles for speed what runs for every element or row.
if(CMAKE_BUILD_TYPE STREQUAL MinSizeRel)
  file(GLOB hot_sources backends/cpu/parts/*.cc backends/cpu/simd/*.cc
                        base/checksum*.cc base/layout.cc base/strided_copy.cc)
  set_property(SOURCE ${hot_sources} TARGET_DIRECTORY edgewise_base edgewise_cpu
               APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()
