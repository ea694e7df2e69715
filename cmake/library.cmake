# sp_shared_library(NAME COMPONENT DESCRIPTION HEADER...): libNAME.so, from the C files and exports.map
# in library/ beside the caller, with its headers, its pkg-config file and its CMake target.
function(sp_shared_library name component description)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(${name} SHARED ${sources})
  # A change that breaks programs linked earlier needs a new SOVERSION.
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1
                                           LINK_DEPENDS ${folder}/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${folder}/exports.map)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS ${name} EXPORT spoolprof LIBRARY COMPONENT ${component}
          NAMELINK_COMPONENT development)
  install(FILES ${ARGN} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/spoolprof COMPONENT development)

  # The paths are relative to the file, so that an installed tree can be moved.
  file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endfunction()
