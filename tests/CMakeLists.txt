# One executable, with a test file for each source file that it mirrors.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/backends/cuda/")
add_executable(edgewise_tests ${sources})
# Its operator new must not be inlined into the tests.
set_property(SOURCE support/allocations.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# The tests spend their time in the library, and optimizing them would double the time of a build.
target_compile_options(edgewise_tests PRIVATE $<IF:$<CXX_COMPILER_ID:GNU>,-Og,-O1>)
target_include_directories(edgewise_tests PRIVATE .)
target_link_libraries(edgewise_tests PRIVATE
  edgewise_api edgewise_chat edgewise_container edgewise_coreml edgewise_cpu edgewise_data edgewise_encodings
  edgewise_exec edgewise_frontend edgewise_legalize edgewise_plan
  edgewise_runtimes edgewise_quantize edgewise_report edgewise_export edgewise_timings
  edgewise_cli_files GTest::gmock)
add_subdirectory(backends/cuda)

# Shards keep all cores busy without starting a process, or an emulator, for every test.
set(shards 4)
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_test(NAME shard_${shard} COMMAND edgewise_tests --gtest_brief=1)
  set_tests_properties(shard_${shard} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}")
endforeach()
