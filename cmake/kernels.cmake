# The kernel sets for the target processor. Only these files get instruction-set flags, so the
# program runs anywhere and picks a set at run time.
set(kernel_folder ${BOUGH_ROOT}/src/backends/cpu/kernels)
add_library(bough_kernels OBJECT ${kernel_folder}/scalar/scalar.c)

function(add_kernel_set file)
  set(source ${kernel_folder}/${file})
  target_sources(bough_kernels PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel_set(avx2/avx2.c -mavx2 -mfma -mf16c)
  add_kernel_set(avx2/avxvnni.c -mavx2 -mfma -mf16c -mavxvnni)
  add_kernel_set(avx512/avx512.c -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel_set(neon/neon.c -march=armv8.2-a+dotprod)
  add_kernel_set(neon/i8mm.c -march=armv8.2-a+dotprod+i8mm)
endif()
