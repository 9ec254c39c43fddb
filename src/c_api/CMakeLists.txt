# The C API goes wherever the C++ API that it wraps does.
target_sources(edgewise_session PRIVATE border.cc generator.cc options.cc session.cc)
target_sources(edgewise_api PRIVATE compile.cc)
