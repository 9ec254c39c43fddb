# Where the command, the module and the runners are installed. A wheel takes the component "wheel".
if(SKBUILD)
  set(programs ${SKBUILD_SCRIPTS_DIR})
  set(data ${SKBUILD_DATA_DIR}/share)
  set(licenses ${SKBUILD_METADATA_DIR})
  add_custom_target(edgewise_wheel)
  add_dependencies(edgewise_wheel edgewise_cli edgewise_python)
  install(TARGETS edgewise_python LIBRARY DESTINATION edgewise COMPONENT wheel)
else()
  set(programs bin)
  set(data share)
  set(licenses share/doc/edgewise)
endif()

if(EDGEWISE_CLI)
  install(TARGETS edgewise_cli DESTINATION ${programs} COMPONENT wheel)
endif()

if(EDGEWISE_BUNDLE)
  install(DIRECTORY ${EDGEWISE_BUNDLE}/runners DESTINATION ${data}/edgewise USE_SOURCE_PERMISSIONS
          COMPONENT wheel)
  install(DIRECTORY ${EDGEWISE_BUNDLE}/licenses DESTINATION ${licenses} COMPONENT wheel)
elseif(EDGEWISE_CLI AND TARGET edgewise_runner)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/runners DESTINATION ${data}/edgewise USE_SOURCE_PERMISSIONS
          COMPONENT wheel)
endif()
