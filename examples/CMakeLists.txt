add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE edgewise_public)

add_executable(register_op custom_operators/register_op.cc)
target_link_libraries(register_op PRIVATE edgewise_public)

add_library(example_plugin MODULE custom_operators/plugin.c)
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(example_plugin PRIVATE m)

add_executable(run_container embedding/run_container.c)
target_link_libraries(run_container PRIVATE edgewise::execute)

add_executable(generate embedding/generate.c)
target_link_libraries(generate PRIVATE edgewise::execute)
