# With this folder in LD_LIBRARY_PATH, the program takes the shim for the Vulkan loader.
find_library(VULKAN_LOADER vulkan REQUIRED)
add_library(vulkan_shim MODULE shim.c)
set_target_properties(vulkan_shim PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1)
target_include_directories(vulkan_shim SYSTEM PRIVATE ${VULKAN_HEADERS})
target_compile_definitions(vulkan_shim PRIVATE REAL_LOADER="${VULKAN_LOADER}")
target_link_libraries(vulkan_shim PRIVATE ${CMAKE_DL_LIBS})
