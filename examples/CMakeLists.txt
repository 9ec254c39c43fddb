add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE edgewise_api)
