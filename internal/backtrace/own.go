package backtrace

import (
	"path"
	"regexp"
	"slices"

	"github.com/rankwatch/rankwatch/internal/wire"
)

var (
	library   = regexp.MustCompile(`/(site|dist)-packages/|/lib(64)?/python[0-9.t]*/|^<|/libsanitizer/`)
	installed = regexp.MustCompile(`/(site|dist)-packages/`)
	framework = regexp.MustCompile(`-packages/(torch|mpi4py|numpy)/`)
)

// IsLibrary reports whether a file is a part of Python, or of what is installed in it, or of a sanitizer.
func IsLibrary(file string) bool { return library.MatchString(file) }

// OwnSite is the innermost of some Python frames that is the program's own. For a program that is
// itself installed, that is the innermost outside Python and the libraries through which it waits.
func OwnSite(frames []wire.Site) wire.Site {
	isOwn := func(s wire.Site) bool {
		isCommand := path.Base(path.Dir(s.File)) == "bin" && path.Ext(s.File) == "" && s.Function == "<module>"
		return !IsLibrary(s.File) && !isCommand
	}
	isPackage := func(s wire.Site) bool { return installed.MatchString(s.File) && !framework.MatchString(s.File) }
	for _, fits := range []func(wire.Site) bool{isOwn, isPackage, func(s wire.Site) bool { return !IsLibrary(s.File) }} {
		if i := slices.IndexFunc(frames, fits); i >= 0 {
			return frames[i]
		}
	}
	return wire.Site{}
}
