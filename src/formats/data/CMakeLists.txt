edgewise_library(data
  SOURCES input_list.cc labels.cc npy.cc output_folder.cc raw.cc results_record.cc
          sample_folder.cc staged_files.cc text_file.cc
  USES edgewise_base)

if(EDGEWISE_CLI)
  edgewise_library(image
    SOURCES exif.cc image.cc jpeg_decoder.cc png_decoder.cc preprocess.cc resize.cc
    USES edgewise_base
    PRIVATELY_USES JPEG::JPEG PNG::PNG)
endif()
