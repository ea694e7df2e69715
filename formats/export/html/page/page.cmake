# Joins the page's HTML, CSS and JavaScript modules into one file, which html.c embeds. The modules
# share one scope there, and `npm run lint` refuses what cannot be joined (tests/node/joinable.js).
file(GLOB page_modules CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.js)
list(FILTER page_modules EXCLUDE REGEX "/main\\.js$")
list(APPEND page_modules ${CMAKE_CURRENT_LIST_DIR}/main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_modules}
                                       ${CMAKE_CURRENT_LIST_DIR}/page.css)

set(SCRIPT "")
foreach(module ${page_modules})
  file(READ ${module} text)
  string(REGEX REPLACE "(^|\n)import [^;]*;" "" text "${text}")
  string(APPEND SCRIPT "${text}\n")
endforeach()
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.css STYLE)
configure_file(${CMAKE_CURRENT_LIST_DIR}/page.html ${PROJECT_BINARY_DIR}/page.html @ONLY)
sp_embed(sp_export html/html.c ${PROJECT_BINARY_DIR}/page.html)
