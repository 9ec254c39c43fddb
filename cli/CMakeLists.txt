add_executable(edgewise_cli
  bench.cc command_line.cc compare.cc compile.cc console.cc contender.cc flag_values.cc
  input_file.cc inputs.cc inspect.cc main.cc model.cc profile_file.cc progress_bar.cc quantize.cc
  report.cc run.cc run_list.cc samples.cc top_k.cc)
target_link_libraries(edgewise_cli PRIVATE
  edgewise_api edgewise_data edgewise_image edgewise_report edgewise_timings deps::cli11 deps::json)
set_target_properties(edgewise_cli PROPERTIES
  OUTPUT_NAME edgewise
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SKBUILD)
  install(TARGETS edgewise_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS edgewise_cli DESTINATION bin)
endif()
