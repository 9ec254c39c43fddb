edgewise_library(report USES edgewise_base edgewise_data edgewise_timings deps::json)

# Each page becomes one string literal. In page.html, @charts_js@ stands for charts.js, and so on.
foreach(file style.css dom.js charts.js steps.js main.js head.html page.html quantize.html
             evaluation.html)
  string(MAKE_C_IDENTIFIER ${file} variable)
  file(READ page/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()
# `scripts` is what the page adds to the content security policy of head.html.
function(embed_page output html title scripts)
  string(CONFIGURE "${head_html}" head @ONLY)
  string(STRIP "${head}" head)
  string(CONFIGURE "${html}" page @ONLY)
  file(CONFIGURE OUTPUT ${output} CONTENT "R\"page(@page@)page\"\n" @ONLY)
endfunction()
embed_page(page.inc "${page_html}" "Edgewise profile" " script-src 'unsafe-inline';")
embed_page(quantize_page.inc "${quantize_html}" "Edgewise quantization" "")
embed_page(evaluation_page.inc "${evaluation_html}" "Edgewise evaluation" "")
target_include_directories(edgewise_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
