pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/test_NAME.c is a cmocka program; the other files in unit/ are shared by all of them.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB unit_support CONFIGURE_DEPENDS unit/*.c)
list(REMOVE_ITEM unit_support ${unit_tests})
add_library(test_support STATIC ${unit_support})
target_link_libraries(test_support PUBLIC bough_app PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  # The device "auto" must mean the CPU, whatever the machine has.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "VK_DRIVER_FILES=/nonexistent;VK_ICD_FILENAMES=/nonexistent")
endforeach()

# drivers/NAME.c exposes one module to the Python tests in e2e/, which hold it to an oracle.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(source ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE bough_app)
endforeach()

add_subdirectory(faults)
add_subdirectory(json_c)
add_subdirectory(kernels)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(vulkan)
endif()
