# libFuzzer programs for the parsers. They need Clang; fuzz/run builds and runs them.
cmake_minimum_required(VERSION 3.22)
project(edgewise_fuzz LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link
                    ${sanitizers})
set(CMAKE_UNITY_BUILD ON)
set(EDGEWISE_CLI OFF CACHE BOOL "")
add_subdirectory(.. edgewise EXCLUDE_FROM_ALL)

# Makes the program `name`, which feeds tests/fuzz/<name>_file.cc and links the given libraries.
function(edgewise_fuzzer name)
  add_executable(${name} main.cc ../tests/fuzz/${name}_file.cc)
  target_compile_definitions(${name} PRIVATE EDGEWISE_TARGET=${name}_file)
  target_include_directories(${name} PRIVATE ../tests)
  list(TRANSFORM ARGN PREPEND edgewise_ OUTPUT_VARIABLE libraries)
  target_link_libraries(${name} PRIVATE ${libraries})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer ${sanitizers} LINKER:--wrap=calloc
                                      LINKER:--wrap=_Znwm)
endfunction()

edgewise_fuzzer(container container cpu exec)
edgewise_fuzzer(device_profile timings)
edgewise_fuzzer(encodings encodings)
edgewise_fuzzer(input_list cli_files base)
edgewise_fuzzer(npy data)
edgewise_fuzzer(onnx frontend legalize)
edgewise_fuzzer(profile timings)
edgewise_fuzzer(tuning_cache timings)
