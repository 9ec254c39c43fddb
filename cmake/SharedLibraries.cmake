# The two libraries that an app links, and all that `cmake --install` gives with them.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Defines the shared library `file_name`, which find_package() calls edgewise::`name`. `ending` is
# the library that completes edgewise_session. All of it goes in, and of the libraries after
# `description`, since nothing within need call their public functions.
function(edgewise_shared_library name file_name ending description)
  set(target edgewise_shared_${name})
  add_library(${target} SHARED $<TARGET_OBJECTS:edgewise_session> $<TARGET_OBJECTS:${ending}>)
  foreach(library ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${library}>)
  endforeach()
  target_link_libraries(${target} PRIVATE ${ending} ${CMAKE_DL_LIBS})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file_name} EXPORT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  if(NOT APPLE AND NOT WIN32)
    set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--no-undefined)
    set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${exports})
  endif()
  install(TARGETS ${target} EXPORT edgewise)

  # Paths start from the file itself, so that the prefix may be chosen late, or moved.
  set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  string(REPLACE _ - pc_name ${file_name})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/edgewise.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${pc_name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

edgewise_shared_library(execute edgewise_execute edgewise_execute_only "Runs compiled Edgewise models")
add_library(edgewise::execute ALIAS edgewise_shared_execute)
if(NOT EDGEWISE_EXECUTE_ONLY)
  edgewise_shared_library(edgewise edgewise edgewise_api "Compiles and runs neural networks"
    edgewise_compiler edgewise_data edgewise_evaluate edgewise_report edgewise_timings)
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/edgewise TYPE INCLUDE)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/edgewise)
install(EXPORT edgewise NAMESPACE edgewise:: FILE edgewise-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(edgewise-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/edgewise-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/edgewise-config-version.cmake
        DESTINATION ${package_folder})
