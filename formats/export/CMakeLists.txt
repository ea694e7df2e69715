sp_library(sp_export LINKS sp_profile PkgConfig::jansson ZLIB::ZLIB m)
file(GLOB format_sources CONFIGURE_DEPENDS html/*.c json/*.c)
target_sources(sp_export PRIVATE ${format_sources})
include(html/page/page.cmake)
