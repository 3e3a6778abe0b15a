package postgres

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

const howToInstall = "install it (Debian, Ubuntu: apt install postgresql; RHEL, Fedora: dnf install postgresql-server; " +
	"without root: conda install -c conda-forge postgresql), or name a database with --database-url"

// oldestMajor is the first Postgres with everything that the schema uses.
const oldestMajor = 14

var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// installations lists the folders that may hold Postgres's server programs.
// Distributions keep them off PATH.
func installations() []string {
	var programs []string
	if onPath, err := exec.LookPath("postgres"); err == nil {
		programs = append(programs, onPath)
	}
	for _, pattern := range []string{"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres"} {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		programs = append(programs, found...)
	}
	var dirs []string
	for _, program := range programs {
		if target, err := filepath.EvalSymlinks(program); err == nil {
			dirs = append(dirs, filepath.Dir(target))
		}
	}
	return dirs
}

// chooseBinaries returns the folder of the given major version, or of the
// newest for 0. Data is only ever opened by the version that wrote it.
func chooseBinaries(dirs []string, want int) (string, error) {
	best, bestMajor := "", oldestMajor-1
	for _, dir := range dirs {
		major := majorOf(dir)
		if want != 0 && major == want {
			return dir, nil
		}
		if major > bestMajor {
			best, bestMajor = dir, major
		}
	}
	switch {
	case want != 0:
		return "", fmt.Errorf("the data was written by Postgres %d, which is not installed: "+
			"install that version, or move the data to a newer one with pg_upgrade", want)
	case best == "":
		return "", fmt.Errorf("no Postgres %d or later is installed: %s", oldestMajor, howToInstall)
	}
	return best, nil
}

func majorOf(dir string) int {
	out, _ := exec.Command(filepath.Join(dir, "postgres"), "--version").Output() // a broken one has no version
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(match[1]))
	return major
}
