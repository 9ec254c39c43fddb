# Fails if a file of src includes a header from a later folder. The build runs it as
#   cmake -DSOURCE_DIR=src -DLAYERS=base,ops,... -P CheckLayers.cmake
cmake_minimum_required(VERSION 3.22)
string(REPLACE , ";" later ${LAYERS})
foreach(layer ${later})
  list(POP_FRONT later)
  list(JOIN later | forbidden)
  file(GLOB_RECURSE files ${SOURCE_DIR}/${layer}/*.cc ${SOURCE_DIR}/${layer}/*.h)
  foreach(file ${files})
    file(STRINGS ${file} includes REGEX "^#include \"(${forbidden}|\\.\\.)/")
    if(includes)
      message(SEND_ERROR "${file} has ${includes}, but a folder may use only those that come "
                         "before it in src/CMakeLists.txt.")
    endif()
  endforeach()
endforeach()
