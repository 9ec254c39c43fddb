add_subdirectory(container)
add_subdirectory(data)
add_subdirectory(onnx)
