cmake_minimum_required(VERSION 3.20)
file(STRINGS include/bough.h version REGEX "define BOUGH_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(bough VERSION ${version} LANGUAGES C
        DESCRIPTION "Runs open-weight language models on your own machine")

option(BOUGH_TESTS "Build the tests" OFF)

include(cmake/compiler.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET json-c libpcre2-8 libutf8proc libxxhash libjpeg
                  libpng libwebp libcrypto hwloc>=2.5)
pkg_check_modules(NETWORK REQUIRED IMPORTED_TARGET libcurl libmicrohttpd)
pkg_check_modules(TERMINAL REQUIRED IMPORTED_TARGET libedit)

# Lists the C files in and below these folders of src.
function(sources_in variable)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/src/")
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

include(cmake/embed.cmake)
include(cmake/kernels.cmake)

sources_in(core_sources base image quant checkpoint text plan backends models engine chat)
# kernels.cmake and vulkan.cmake add those of these files that this build can use.
list(FILTER core_sources EXCLUDE REGEX "/src/backends/(cpu/kernels|vulkan)/")
add_library(bough_core STATIC ${core_sources} $<TARGET_OBJECTS:bough_kernels>)
target_link_libraries(bough_core PUBLIC PkgConfig::CORE Threads::Threads m ${CMAKE_DL_LIBS})
include(cmake/vulkan.cmake)

sources_in(app_sources hub server bench cli)
list(FILTER app_sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(bough_app STATIC ${app_sources})
target_link_libraries(bough_app PUBLIC bough_core PkgConfig::NETWORK PkgConfig::TERMINAL)
file(GLOB workloads CONFIGURE_DEPENDS bench/workloads/*.txt)
embed_files(bough_app WORKLOAD_FILES ${workloads})
embed_files(bough_app REPORT_STYLE ${PROJECT_SOURCE_DIR}/src/cli/bench/compare/report.css)
file(GLOB page CONFIGURE_DEPENDS src/server/web/*.html src/server/web/*.css src/server/web/*.js
     src/server/web/*.svg)
embed_files(bough_app PAGE_FILES ${page})

add_executable(bough src/cli/main.c)
target_link_libraries(bough PRIVATE bough_app)

include(cmake/library.cmake)
include(cmake/install.cmake)

if(BOUGH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(BOUGH_TESTS OR BOUGH_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
