# What both ends of a link have. The runner needs no more of this folder.
set(shared channel.cc local.cc protocol.cc)
add_library(edgewise_link OBJECT EXCLUDE_FROM_ALL ${shared})
target_link_libraries(edgewise_link PRIVATE edgewise_program)

target_sources(edgewise_api PRIVATE $<TARGET_OBJECTS:edgewise_link>)
