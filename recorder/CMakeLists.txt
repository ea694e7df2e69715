file(GLOB sources CONFIGURE_DEPENDS *.c backend/*.c capture/*.c output/*.c target/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(sp_recorder STATIC ${sources})
target_link_libraries(sp_recorder PUBLIC sp_perf_event sp_kallsyms sp_channel)

add_executable(sp-rec main.c)
target_link_libraries(sp-rec PRIVATE sp_recorder)

if(SP_STATIC_RECORDER)
  find_library(SP_STATIC_ZLIB libz.a REQUIRED)
  set_target_properties(ZLIB::ZLIB PROPERTIES IMPORTED_LOCATION ${SP_STATIC_ZLIB}
                                              IMPORTED_LOCATION_RELEASE ${SP_STATIC_ZLIB})
  target_link_options(sp-rec PRIVATE -static)
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/agent/agent.cmake OPTIONAL)
