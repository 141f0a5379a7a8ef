# libbough, shared and static. Both hold the very code that the program links, as one object in
# which only the names of bough.h are global.
set(BOUGH_SOVERSION 1) # rises once in each release that changes a struct or a call in bough.h

# Hidden names are reached directly, so this code is no slower than a program's usual PIE.
set_target_properties(bough_core bough_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON
                      C_VISIBILITY_PRESET hidden)

set(merged ${PROJECT_BINARY_DIR}/libbough.o)
if(APPLE) # its linker makes hidden names local by itself
  set(merge ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-force_load,$<TARGET_FILE:bough_core> -o ${merged})
else()
  set(merge ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:bough_core> -o ${merged}
      COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged})
endif()
add_custom_command(OUTPUT ${merged} DEPENDS bough_core COMMAND ${merge} VERBATIM)

add_library(bough_static STATIC ${merged})
add_library(bough_shared SHARED ${merged})
add_dependencies(bough_shared bough_static) # or Make would merge for both at once
set_target_properties(bough_static bough_shared PROPERTIES OUTPUT_NAME bough LINKER_LANGUAGE C)
# The file's name starts with the soname, so that installing never replaces an older soname's file.
set_target_properties(bough_shared PROPERTIES VERSION ${BOUGH_SOVERSION}.${PROJECT_VERSION}
                      SOVERSION ${BOUGH_SOVERSION})

# As plain flags, so that a user of the shared library needs no other package's development files.
set(BOUGH_LINK_FLAGS ${CORE_LDFLAGS} -pthread -lm)
if(CMAKE_DL_LIBS)
  list(APPEND BOUGH_LINK_FLAGS -l${CMAKE_DL_LIBS})
endif()
target_link_libraries(bough_shared PRIVATE ${BOUGH_LINK_FLAGS})
target_link_libraries(bough_static INTERFACE ${BOUGH_LINK_FLAGS})
