# The program that `--device` sends to a device. It holds only the execute-only code.
if(NOT CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  return()
endif()

add_executable(edgewise_runner main.cc server.cc store.cc)
target_link_libraries(edgewise_runner PRIVATE
  edgewise_link edgewise_execute_only edgewise_container edgewise_drivers edgewise_exec
  ${CMAKE_DL_LIBS})
target_link_options(edgewise_runner PRIVATE -s LINKER:--gc-sections)
set_target_properties(edgewise_runner PROPERTIES
  OUTPUT_NAME edgewise-runner
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The command of this build finds it there.
add_custom_command(TARGET edgewise_runner POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:edgewise_runner>
          ${PROJECT_BINARY_DIR}/runners/edgewise-runner-${CMAKE_SYSTEM_PROCESSOR}-gnu)
if(TARGET edgewise_cli)
  add_dependencies(edgewise_cli edgewise_runner)
endif()
