pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# One program for each unit/test_*.c.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sp_ingest sp_diff sp_recorder PkgConfig::cmocka)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(bench)
add_subdirectory(fuzz)
