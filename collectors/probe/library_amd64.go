package probe

import _ "embed" // for the library

//go:embed prebuilt/amd64.so
var library string

// stub is an empty library for 32-bit programs.
//
//go:embed prebuilt/i386.so
var stub string
