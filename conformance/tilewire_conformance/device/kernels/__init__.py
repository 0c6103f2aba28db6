"""One kernel for each family: byte I/O around a pure array function."""
