# What `cmake --install` installs, and the Debian packages that `cpack` makes of it.

# sp_install_manual(PROGRAM COMPONENT): its man page and its bash completion.
function(sp_install_manual name component)
  set(man_page ${PROJECT_BINARY_DIR}/man/${name}.1)
  configure_file(${PROJECT_SOURCE_DIR}/docs/man/${name}.1 ${man_page} @ONLY)
  file(ARCHIVE_CREATE OUTPUT ${man_page}.gz PATHS ${man_page} FORMAT raw COMPRESSION GZip)
  install(FILES ${man_page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
  install(FILES ${PROJECT_SOURCE_DIR}/docs/completion.bash RENAME ${name}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT ${component})
endfunction()

# sp-rec carries its agent inside it, so it needs no other file.
install(TARGETS sp-rec COMPONENT recorder)
sp_install_manual(sp-rec recorder)
install(FILES ${PROJECT_SOURCE_DIR}/recorder/include/spoolprof.h TYPE INCLUDE COMPONENT recorder)

if(NOT SP_RECORDER_ONLY)
  install(TARGETS sp-analyze COMPONENT analyzer)
  sp_install_manual(sp-analyze analyzer)
  sp_install_manual(sp-fleet analyzer)
  install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC COMPONENT analyzer OPTIONAL)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC COMPONENT analyzer
          FILES_MATCHING PATTERN "*.md" PATTERN "*.png" PATTERN man EXCLUDE)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples TYPE DOC COMPONENT analyzer)
endif()

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/spoolprof)
write_basic_package_version_file(spoolprof-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT spoolprof NAMESPACE spoolprof:: FILE spoolprof-config.cmake
        DESTINATION ${package_directory} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/spoolprof-config-version.cmake
        DESTINATION ${package_directory} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sampling profiler for Linux with whole DWARF stacks")
set(CPACK_DEB_COMPONENT_INSTALL ON)
if(SP_RECORDER_ONLY)
  set(CPACK_COMPONENTS_ALL recorder record_library)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER spoolprof CACHE STRING "The packages' Maintainer field")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_RECORDER_PACKAGE_NAME spoolprof-recorder)
set(CPACK_DEBIAN_RECORDER_DESCRIPTION
    "sp-rec copies raw samples of a running program to a file, for sp-analyze to
unwind later and possibly elsewhere. The package also holds spoolprof.h, with
which a program marks regions of its own work.")

set(CPACK_DEBIAN_ANALYZER_PACKAGE_NAME spoolprof)
set(CPACK_DEBIAN_ANALYZER_DESCRIPTION
    "sp-analyze unwinds and names the samples of sp-rec or perf, and stores them in
SQLite. It gives reports, comparisons, flame graphs and exports. sp-fleet runs
it on Apache Spark, for the recordings of many hosts.")
# dpkg-shlibdeps sees which C functions are called, but not which features of SQL are used.
set(CPACK_DEBIAN_ANALYZER_PACKAGE_DEPENDS "libsqlite3-0 (>= ${sqlite3_VERSION})")
string(REGEX MATCH "^[0-9]+" capstone_major "${capstone_VERSION}")
set(CPACK_DEBIAN_ANALYZER_PACKAGE_RECOMMENDS "spoolprof-recorder, libcapstone${capstone_major}")
set(CPACK_DEBIAN_ANALYZER_PACKAGE_SUGGESTS "libc6-dbg, libdebuginfod1, sqlite3, python3, default-jre-headless")

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libspoolprof1)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION
    "A library that names code addresses, and reads the samples of a recording.")

set(CPACK_DEBIAN_RECORD_LIBRARY_PACKAGE_NAME libspoolprof-record1)
set(CPACK_DEBIAN_RECORD_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_RECORD_LIBRARY_DESCRIPTION "A library with which a program records itself.")
set(CPACK_DEBIAN_RECORD_LIBRARY_PACKAGE_DEPENDS "spoolprof-recorder (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libspoolprof-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
    "The headers of the libraries, with their files for pkg-config and CMake.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
    "libspoolprof1 (= ${PROJECT_VERSION}), libspoolprof-record1 (= ${PROJECT_VERSION})")

if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()

# The packager's umask must not decide who may enter the installed directories.
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_BINARY_DIR}/open_directories.cmake)
file(WRITE ${CPACK_PRE_BUILD_SCRIPTS}
     [[execute_process(COMMAND chmod -R go+rX,go-w ${CPACK_TEMPORARY_DIRECTORY})]])

include(CPack)
