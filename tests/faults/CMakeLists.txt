# `faulty` is the program, with inject.c between its own code and the C library.
if(APPLE) # its linker has no --wrap
  return()
endif()
add_executable(faulty inject.c ${PROJECT_SOURCE_DIR}/src/cli/main.c)
target_link_libraries(faulty PRIVATE bough_app)
foreach(name malloc calloc realloc vasprintf mmap pthread_create write pwrite)
  target_link_options(faulty PRIVATE -Wl,--wrap=${name})
endforeach()

# It is preloaded into the release build, so it must not need the sanitizers' libraries.
add_library(surroundings MODULE surroundings.c)
target_compile_options(surroundings PRIVATE -fno-sanitize=all)
target_link_options(surroundings PRIVATE -fno-sanitize=all)
