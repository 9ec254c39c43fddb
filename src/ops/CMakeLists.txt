edgewise_library(ops USES edgewise_base)
edgewise_exact_floats(quantized.cc)

# op.cc sees every operator's struct through this header, so a new file needs no mention here.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src *.h)
list(JOIN headers "\"\n#include \"" includes)
file(CONFIGURE OUTPUT all_ops.h CONTENT "#include \"@includes@\"\n" @ONLY)
target_include_directories(edgewise_ops PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
