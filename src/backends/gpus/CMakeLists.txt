# What the runtimes for GPUs share.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tuner\\.cc$")
edgewise_library(gpus SOURCES ${sources} USES edgewise_program edgewise_ops)
edgewise_library(gpus_planning SOURCES tuner.cc USES edgewise_gpus edgewise_plan)

# Gives `target` the table sources.inc. descriptors.h and each file in `folder` become a row of it:
# its name without the extension, and its text.
function(edgewise_kernel_sources target folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*)
  list(APPEND files ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/descriptors.h)
  set(rows "")
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} text)
    string(APPEND rows "{\"${name}\", R\"source(${text})source\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  file(CONFIGURE OUTPUT sources.inc CONTENT "@rows@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
