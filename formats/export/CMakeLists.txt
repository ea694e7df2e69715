sp_library(sp_export LINKS sp_base PkgConfig::jansson ZLIB::ZLIB m)
include(${CMAKE_CURRENT_SOURCE_DIR}/page/page.cmake OPTIONAL)
