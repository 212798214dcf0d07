# Writes the little-endian words of the file SPIRV to the file WORDS, as a C initialiser.
file(READ ${SPIRV} bytes HEX)
string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1,\n" words "${bytes}")
file(WRITE ${WORDS} "{${words}}\n")
