# fuzz_NAME.c is a libFuzzer target; the other files are shared by all of them. See scripts/fuzz.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM support ${targets})
add_library(fuzz_support OBJECT ${support})
target_link_libraries(fuzz_support PUBLIC bough_app)
target_compile_definitions(fuzz_support PUBLIC TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data"
                                               FUZZ_SEEDS="${PROJECT_BINARY_DIR}/seeds")
target_compile_options(fuzz_support PRIVATE $<$<BOOL:${BOUGH_FUZZ}>:-fno-sanitize=fuzzer-no-link>)

# Any other build only compiles them, which keeps them in step and lets the linter read them.
if(NOT BOUGH_FUZZ)
  target_sources(fuzz_support PRIVATE ${targets})
  return()
endif()

# No input steers the kernels' loops, and tracing them would take most of the time, as compiling
# them with UBSan would. They keep ASan.
target_compile_options(bough_kernels PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
add_custom_target(fuzzers)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
target_link_options(fuzz_image PRIVATE -Wl,--wrap=raw_allocate)
