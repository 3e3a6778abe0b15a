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

// programOf names what a process runs, the same in each run: by the path of its program, and of an interpreter's script.
func programOf(pid int) string {
	link := func(name string) string {
		target, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/" + name) // then it has no name
		return strings.TrimSuffix(target, " (deleted)")
	}
	program, args := link("exe"), proc.Cmdline(pid)
	if program == "" || len(args) == 0 {
		return ""
	}
	if interpreter.MatchString(filepath.Base(program)) {
		// A module comes before the script in `python -m mpi4py app.py`.
		words := slices.DeleteFunc(args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-") })
		script := slices.IndexFunc(words, func(word string) bool { return filepath.Ext(word) != "" && !strings.HasPrefix(word, "mpi4py") })
		if words = words[:min(max(script, 0)+1, len(words))]; script < 0 || !filepath.IsAbs(words[script]) {
			program += "\n" + link("cwd")
		}
		program += "\n" + strings.Join(words, "\n")
	}
	return identity.DigestOf(program)
}
