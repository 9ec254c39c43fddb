file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cc parts/*.cc)
edgewise_library(cpu
  SOURCES ${sources} simd/portable.cc simd/portable_integers.cc
  USES edgewise_program edgewise_ops)

set(avx2 -mavx2 -mfma)
set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
set(avx512_vnni ${avx512} -mavx512vnni)
if(EDGEWISE_EMULATE_AVX512)
  set(avx512 ${avx2})
  set(avx512_vnni ${avx2})
  set_property(SOURCE isa.cc simd/avx512.cc simd/avx512_integers.cc simd/avx512_vnni.cc
               PROPERTY COMPILE_DEFINITIONS EDGEWISE_EMULATE_AVX512)
  target_link_libraries(edgewise_cpu PRIVATE deps::simde)
endif()
edgewise_x86_source(edgewise_cpu simd/avx2.cc ${avx2})
edgewise_x86_source(edgewise_cpu simd/avx2_integers.cc ${avx2})
edgewise_x86_source(edgewise_cpu simd/avx2_acc16.cc ${avx2})
edgewise_x86_source(edgewise_cpu simd/avx_vnni.cc ${avx2} -mavxvnni)
edgewise_x86_source(edgewise_cpu simd/avx512.cc ${avx512})
edgewise_x86_source(edgewise_cpu simd/avx512_integers.cc ${avx512})
edgewise_x86_source(edgewise_cpu simd/avx512_vnni.cc ${avx512_vnni})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(edgewise_cpu PRIVATE
    simd/neon.cc simd/neon_dotprod.cc simd/neon_i8mm.cc simd/neon_integers.cc)
  set_property(SOURCE simd/neon_dotprod.cc PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  set_property(SOURCE simd/neon_i8mm.cc PROPERTY COMPILE_OPTIONS -march=armv8.2-a+i8mm)
endif()

edgewise_exact_floats(
  simd/avx2_integers.cc simd/avx_vnni.cc simd/avx512_integers.cc simd/avx512_vnni.cc
  simd/neon_dotprod.cc simd/neon_i8mm.cc simd/neon_integers.cc simd/portable_integers.cc)
