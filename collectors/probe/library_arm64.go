package probe

import _ "embed" // for the library

//go:embed prebuilt/arm64.so
var library string

const stub = ""
