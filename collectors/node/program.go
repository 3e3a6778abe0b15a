package node

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/proc"
)

var interpreter = regexp.MustCompile(`^(python|pypy|julia|java|perl|ruby|R|Rscript|octave|node|lua)[0-9.]*$`)

// scriptName tells a script from other arguments, which may be code or secrets.
var scriptName = regexp.MustCompile(`^[\pL\pN_.-]+\.(py|jl|jar|pl|rb|[Rrm]|js|lua)$`)

// program is what a process runs, the same in each run. Its digest is of the path of its file, and of an interpreter's script.
type program struct{ digest, name string }

func programOf(pid int) program {
	link := func(name string) string {
		target, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/" + name) // then it has no name
		return strings.TrimSuffix(target, " (deleted)")
	}
	path, args := link("exe"), proc.Cmdline(pid)
	if path == "" || len(args) == 0 {
		return program{}
	}
	name := filepath.Base(path)
	if interpreter.MatchString(name) {
		// A module comes before the script in `python -m mpi4py app.py`.
		words := slices.DeleteFunc(args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-") })
		script := slices.IndexFunc(words, func(word string) bool { return filepath.Ext(word) != "" && !strings.HasPrefix(word, "mpi4py") })
		if words = words[:min(max(script, 0)+1, len(words))]; script < 0 || !filepath.IsAbs(words[script]) {
			path += "\n" + link("cwd")
		}
		path += "\n" + strings.Join(words, "\n")
		if script >= 0 && scriptName.MatchString(filepath.Base(words[script])) {
			name = filepath.Base(words[script])
		}
	}
	return program{identity.DigestOf(path), name}
}
