cmake_minimum_required(VERSION 3.20)
project(bough C)

option(BOUGH_TESTS "Build the tests" OFF)
option(BOUGH_WERROR "Treat warnings as errors" OFF)
option(BOUGH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(include src)
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
# Exactness: the compiler may not fuse or reorder float operations.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers $<$<BOOL:${BOUGH_WERROR}>:-Werror>)
if(BOUGH_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET json-c libpcre2-8 libutf8proc)
pkg_check_modules(NETWORK REQUIRED IMPORTED_TARGET libcurl libcrypto libmicrohttpd)
pkg_check_modules(TERMINAL REQUIRED IMPORTED_TARGET libedit)

function(sources_in variable)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/src/")
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

sources_in(core_sources base format text/tokenizer text/jinja cpu model engine chat)
add_library(bough_core STATIC ${core_sources})
target_link_libraries(bough_core PUBLIC PkgConfig::CORE Threads::Threads m)

sources_in(app_sources hub server cli)
list(FILTER app_sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(bough_app STATIC ${app_sources})
target_link_libraries(bough_app PUBLIC bough_core PkgConfig::NETWORK PkgConfig::TERMINAL)

add_executable(bough src/cli/main.c)
target_link_libraries(bough PRIVATE bough_app)

if(BOUGH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
