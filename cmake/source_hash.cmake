# Writes OUTPUT, a C file that defines source_hash (support/embedded.h) from the files that are
# listed in the file LIST, relative to ROOT.
file(STRINGS "${LIST}" paths)
set(hashes "")
foreach(path IN LISTS paths)
  file(SHA256 "${ROOT}/${path}" hash)
  string(APPEND hashes "${hash} ${path}\n")
endforeach()
string(SHA256 hash "${hashes}")
file(WRITE "${OUTPUT}" "#include \"support/embedded.h\"\nconst char source_hash[] = \"${hash}\";\n")
