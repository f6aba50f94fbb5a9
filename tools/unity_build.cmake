# Compiles each C++ type support library as one file, since most of a message package's build is
# spent on parsing the same headers. The generated C files can't be joined: their names clash.
function(join_type_supports)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "__rosidl_typesupport_(c|cpp|fastrtps_c|fastrtps_cpp)$")
  set_target_properties(${targets} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set_property(TARGET ${targets} APPEND PROPERTY COMPILE_OPTIONS -Wno-redundant-decls)
endfunction()
cmake_language(DEFER CALL join_type_supports)
