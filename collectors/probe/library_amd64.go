package probe

import _ "embed" // for the library

//go:embed prebuilt/amd64.so
var library string
