# What both ends of a link have. The runner needs no more of this folder.
set(shared channel.cc local.cc protocol.cc)
add_library(edgewise_link OBJECT EXCLUDE_FROM_ALL ${shared})
target_link_libraries(edgewise_link PRIVATE edgewise_program)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources ${shared})
target_sources(edgewise_api PRIVATE ${sources} $<TARGET_OBJECTS:edgewise_link>)
