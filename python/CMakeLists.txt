find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# The stable ABI is used only in a wheel for Python 3.12 or later.
if(SKBUILD_SABI_COMPONENT)
  add_compile_options(-include cstdio)  # nanobind expects it of Python.h, which then leaves it out.
endif()
file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(edgewise_python NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI ${sources})
target_link_libraries(edgewise_python PRIVATE edgewise_public deps::fmt)
set_target_properties(edgewise_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/edgewise)

if(NOT SKBUILD)
  # Completes the package in the build folder, so that PYTHONPATH can point there.
  file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       edgewise/*.py edgewise/*.pyi edgewise/py.typed)
  foreach(file ${package_files})
    configure_file(${file} ${file} COPYONLY)
  endforeach()
endif()
