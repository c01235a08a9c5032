package backup

// ReadTar lets the fuzzer at the reader, with no encryption in between.
var ReadTar = readTar
