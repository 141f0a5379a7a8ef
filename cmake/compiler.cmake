# Compiler settings, shared with the cross-built kernel test.
option(BOUGH_WERROR "Treat warnings as errors" OFF)
option(BOUGH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BOUGH_FUZZ "Build the fuzz targets, with those sanitizers; needs Clang" OFF)
option(BOUGH_RACES "Build with ThreadSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O3")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

get_filename_component(BOUGH_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
include_directories(${BOUGH_ROOT}/include ${BOUGH_ROOT}/src)
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
# Exactness: the compiler may not fuse or reorder float operations.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers $<$<BOOL:${BOUGH_WERROR}>:-Werror>)
if(BOUGH_SANITIZE OR BOUGH_FUZZ)
  add_compile_definitions(BOUGH_ROLLED_KERNELS)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(BOUGH_FUZZ)
  # With a block for each of a template's values, AddressSanitizer sees between them.
  add_compile_definitions(JINJA_BLOCK_BYTES=8)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(BOUGH_RACES)
  add_compile_definitions(BOUGH_ROLLED_KERNELS)
  add_compile_options(-O1 -g1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
