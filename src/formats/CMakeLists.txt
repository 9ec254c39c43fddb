add_subdirectory(container)
add_subdirectory(data)
add_subdirectory(onnx)
add_subdirectory(timings)
