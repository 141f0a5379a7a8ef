# What `cmake --install` and `cpack` hold. No file names the prefix, so an installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(data ${CMAKE_INSTALL_DATADIR})

install(TARGETS bough)
install(FILES include/bough.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(DIRECTORY ${packaging}/haproxy DESTINATION ${data}/bough)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  install(FILES ${packaging}/bough.service DESTINATION lib/systemd/system)
endif()

# ---- The library, for CMake and pkg-config ----

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bough)
set_target_properties(bough_shared PROPERTIES EXPORT_NAME bough)
set_target_properties(bough_static PROPERTIES EXPORT_NAME static)
install(TARGETS bough_shared bough_static EXPORT bough
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT bough NAMESPACE bough:: FILE boughConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(boughConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/boughConfigVersion.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN BOUGH_LINK_FLAGS " " private_libraries)
configure_file(${packaging}/bough.pc.in bough.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/bough.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- The man page and the completions, which take running the program ----

function(install_from_help template installed)
  set(output ${PROJECT_BINARY_DIR}/from_help/${installed})
  get_filename_component(folder ${installed} DIRECTORY)
  add_custom_command(
    OUTPUT ${output} VERBATIM
    DEPENDS bough ${packaging}/${template} ${packaging}/from-help ${packaging}/from-help.awk
    COMMAND ${packaging}/from-help $<TARGET_FILE:bough> ${packaging}/${template} ${output})
  target_sources(bough_help PRIVATE ${output})
  install(FILES ${output} DESTINATION ${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(bough_help ALL)
  install_from_help(bough.man ${CMAKE_INSTALL_MANDIR}/man1/bough.1)
  install_from_help(completions/bough.bash ${data}/bash-completion/completions/bough)
  install_from_help(completions/bough.zsh ${data}/zsh/site-functions/_bough)
  install_from_help(completions/bough.fish ${data}/fish/vendor_completions.d/bough.fish)
endif()

# ---- The Debian package ----

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_PACKAGE_CONTACT "The Bough project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "A server with OpenAI's and Anthropic's APIs and a chat page, a command-line
program, and the C library libbough with its header.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS poppler-utils) # reads PDFs
if(HAVE_VULKAN)
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libvulkan1") # loaded at run time, if it is there
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS haproxy)
include(CPack)
