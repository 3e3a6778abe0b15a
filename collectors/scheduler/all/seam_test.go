package all

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// mayName matches the files that may name a scheduler: its own, the list, those
// on launchers, of which srun is one, and tests.
var mayName = regexp.MustCompile(`^collectors/scheduler/\w+/|^collectors/identity/(launchers|rank|srun)\.go$|^(e2e|bench)/|_test\.go$`)

var word = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// words turns SLURM_JOB_ID and slurmJobID alike into " slurm job id ".
func words(text string) string {
	return " " + strings.ToLower(strings.Join(word.FindAllString(text, -1), " ")) + " "
}

// A sentence for people may have a scheduler as its example. A name, an import or
// a shorter string is code that the next scheduler would have to change.
func TestNoOtherCodeNamesAScheduler(t *testing.T) {
	var names []string
	for _, s := range Schedulers {
		names = append(names, words(string(s.Info().Name)), words(s.Info().Title))
	}
	module, read := os.DirFS("../../.."), 0
	err := fs.WalkDir(module, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || mayName.MatchString(path) {
			return err
		}
		source, err := fs.ReadFile(module, path)
		file := token.NewFileSet().AddFile(path, -1, len(source))
		var tokens scanner.Scanner
		tokens.Init(file, source, nil, 0)
		for at, kind, text := tokens.Scan(); kind != token.EOF; at, kind, text = tokens.Scan() {
			named := func(name string) bool { return strings.Contains(words(text), name) }
			if len(strings.Fields(text)) <= 3 && slices.ContainsFunc(names, named) {
				t.Errorf("%s: %s names a scheduler; ask the list instead", file.Position(at), text)
			}
		}
		read++
		return err
	})
	if err != nil || read == 0 {
		t.Fatalf("read %d files: %v", read, err)
	}
}
