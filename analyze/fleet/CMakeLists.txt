# sp-fleet is a script and an archive of its package, which Spark sends to the executors. The script
# keeps its .py for spark-submit, and bin/sp-fleet is a link to it. The build tree has the same layout.
set(home ${PROJECT_BINARY_DIR}/share/spoolprof)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} sp_fleet/*.py sp_fleet/*.sql)
configure_file(sp-fleet.py ${home}/sp-fleet.py @ONLY)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ../share/spoolprof/sp-fleet.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sp-fleet SYMBOLIC)
add_custom_command(OUTPUT ${home}/sp_fleet.zip DEPENDS ${sources}
                   COMMAND ${CMAKE_COMMAND} -E tar cf ${home}/sp_fleet.zip --format=zip ${sources}
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(sp-fleet ALL DEPENDS ${home}/sp_fleet.zip)

file(RELATIVE_PATH link ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/spoolprof/sp-fleet.py)
file(CREATE_LINK ${link} ${CMAKE_CURRENT_BINARY_DIR}/sp-fleet SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sp-fleet TYPE BIN COMPONENT analyzer)
install(PROGRAMS ${home}/sp-fleet.py DESTINATION ${CMAKE_INSTALL_DATADIR}/spoolprof COMPONENT analyzer)
install(FILES ${home}/sp_fleet.zip DESTINATION ${CMAKE_INSTALL_DATADIR}/spoolprof COMPONENT analyzer)
