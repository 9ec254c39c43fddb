# It goes wherever sessions do.
target_sources(edgewise_session PRIVATE generator.cc sampler.cc text_stream.cc)
