# Writes OUTPUT, a C file that defines embedded_files (support/embedded.h) from FILES under ROOT.
set(arrays "")
set(entries "")
set(number 0)
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char file_${number}[] = {${bytes}0};\n")
  string(APPEND entries "    {\"${path}\", (const char *)file_${number}, sizeof file_${number} - 1},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}"
     "#include \"support/embedded.h\"\n${arrays}"
     "const embedded_file embedded_files[] = {\n${entries}    {NULL, NULL, 0},\n};\n")
