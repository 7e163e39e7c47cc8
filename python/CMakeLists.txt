# The module lies in share/hkc/python, for PYTHONPATH. A wheel has it among the other modules instead.
foreach(file __init__.py py.typed)
  configure_file(hkc/${file} ${PROJECT_BINARY_DIR}/share/hkc/python/hkc/${file} COPYONLY)
endforeach()
