# The shared zstd alone: libCZI would prefer the static one, which Debian's build cannot put in a module.
if(NOT TARGET zstd::libzstd_shared)
  find_library(ZSTD_LIBRARY zstd REQUIRED)
  find_path(ZSTD_HEADERS zstd.h REQUIRED)
  add_library(zstd::libzstd_shared UNKNOWN IMPORTED GLOBAL)
  set_target_properties(zstd::libzstd_shared PROPERTIES
    IMPORTED_LOCATION "${ZSTD_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${ZSTD_HEADERS}")
endif()
