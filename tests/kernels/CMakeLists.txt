# The kernel test needs no library, so this folder is also a project of its own, which
# scripts/test --all cross-builds for the other architecture and runs under qemu.
cmake_minimum_required(VERSION 3.20)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(bough_kernel_test C)
  include(../../cmake/compiler.cmake)
  include(../../cmake/kernels.cmake)
  enable_testing()
endif()

set(needed base/buffer base/error base/file base/machine base/memory base/utf8 quant/blocks
           quant/codebooks quant/iq_blocks backends/cpu/dispatch backends/cpu/kv
           backends/cpu/relayout backends/cpu/strips)
list(TRANSFORM needed PREPEND ${BOUGH_ROOT}/src/)
list(TRANSFORM needed APPEND .c)
add_executable(test_kernels test_kernels.c attention_checks.c encoder_checks.c avx512_on_simde.c
               ${needed})
target_include_directories(test_kernels PRIVATE .)
target_link_libraries(test_kernels PRIVATE bough_kernels m)
# SIMDe builds its 32-bit masks by shifting an int into the sign.
set_source_files_properties(avx512_on_simde.c PROPERTIES COMPILE_OPTIONS
                            "-O1;-Wno-psabi;-fno-sanitize=shift-base")
find_path(SIMDE_INCLUDE simde/x86/avx512.h REQUIRED NO_CMAKE_FIND_ROOT_PATH PATHS /usr/include)
target_compile_options(test_kernels PRIVATE -idirafter ${SIMDE_INCLUDE})
add_test(NAME test_kernels COMMAND test_kernels)
