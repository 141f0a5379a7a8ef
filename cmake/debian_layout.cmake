# CPack runs this on the files of the package, to put them as Debian has them.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
configure_file(${share}/doc/bough/LICENSE ${share}/doc/bough/copyright COPYONLY)
if(EXISTS ${share}/man) # a cross build has no man page and no completions
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  execute_process(COMMAND gzip -9n ${share}/man/man1/bough.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
