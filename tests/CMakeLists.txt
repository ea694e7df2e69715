pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

sp_library(sp_test_support FOLDER unit/support LINKS sp_ingest sp_report PkgConfig::cmocka)

# One program for each unit/test_*.c.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sp_test_support $<TARGET_NAME_IF_EXISTS:sp_recorder>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/CMakeLists.txt)
  add_subdirectory(fuzz)
endif()
