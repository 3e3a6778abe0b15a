package symbols

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ianlancetaylor/demangle"
)

// maxReadable bounds a name: C++ templates can expand to megabytes.
const maxReadable = 256

// Readable turns a linker's name into the one in the source: C++ without its
// parameters, and Fortran as module::procedure.
func Readable(symbol string) string {
	name := symbol
	if strings.HasPrefix(symbol, "_Z") || strings.HasPrefix(symbol, "_R") {
		name = demangled(symbol)
	} else if fortran, ok := fortranName(symbol); ok {
		name = fortran
	}
	if len(name) > maxReadable {
		name = name[:maxReadable] + "..."
	}
	return strings.ToValidUTF8(name, "?")
}

func demangled(symbol string) (name string) {
	defer func() {
		if recover() != nil {
			name = symbol
		}
	}()
	return demangle.Filter(symbol, demangle.NoParams, demangle.NoClones, demangle.MaxLength(10))
}

// fortranName knows the schemes of gfortran, Intel Fortran and Flang.
func fortranName(symbol string) (string, bool) {
	symbol, _, _ = strings.Cut(symbol, ".") // a copy made by the optimizer
	if symbol == "MAIN__" || symbol == "MAIN_" || symbol == "_QQmain" {
		return "MAIN", true
	}
	if module, procedure, ok := strings.Cut(symbol, "_MOD_"); ok && strings.HasPrefix(module, "__") {
		return module[2:] + "::" + procedure, true
	}
	if rest, ok := strings.CutPrefix(symbol, "_QM"); ok {
		if module, procedure, ok := strings.Cut(rest, "P"); ok {
			return module + "::" + procedure, true
		}
	}
	if procedure, ok := strings.CutPrefix(symbol, "_QP"); ok {
		return procedure, true
	}
	external, ok := strings.CutSuffix(symbol, "_")
	if !ok || external == "" || symbol[0] == '_' || strings.ContainsFunc(symbol, unicode.IsUpper) {
		return "", false
	}
	return strings.Replace(strings.TrimSuffix(external, "_"), "_mp_", "::", 1), true
}

// plainer reports whether a is the better known of two names for one function:
// read before __libc_read, MPI_Send before PMPI_Send.
func plainer(a, b string) bool {
	hiddenA, hiddenB := strings.HasPrefix(a, "_"), strings.HasPrefix(b, "_")
	if hiddenA != hiddenB {
		return hiddenB
	}
	return cmp.Or(len(a)-len(b), strings.Compare(a, b)) < 0
}

// IsCLibrary reports whether a module is a part of the C library.
func IsCLibrary(path string) bool {
	parts := []string{"libc.so", "libc-2", "libpthread", "libm.so", "libm-2", "ld-linux", "ld-2", "[vdso]"}
	return slices.ContainsFunc(parts, func(prefix string) bool { return strings.HasPrefix(filepath.Base(path), prefix) })
}
