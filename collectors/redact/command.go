// Package redact finds, on the node, what must not be sent from it: the secrets in a
// command line, and output that is not text.
package redact

import (
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
)

const mask = "***"

const (
	// secretName ends as the name of a secret does, so --api-key fits, and --key-file and --max-tokens do not.
	secretName = `(?i:[\w.-]*(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?|auth(?:orization)?|cookie|signature|webhook|dsn)|(?:[\w.-]*[_.-])?(?:pw|pat|sig))`
	// value is one word of a script.
	value = `(?:"[^"]*"?|'[^']*'?|[^\s"';&|])+`
	// argument is one that is not a long option.
	argument = `-?(?:"[^"]*"?|'[^']*'?|[^\s"';&|-])(?:` + value + `)?`
)

var (
	secretOption     = lazy(`^-+` + secretName + `$`)
	secretAssignment = lazy(`^(` + secretName + `)=`)
	scriptOption     = lazy(`^-[a-z]?c$`)
	assignment       = lazy(`^(\w+)=`)
	// tuning names the variables that say how a job runs, which a reader needs.
	tuning = lazy(`^(?:(?:LD_\w+|\w*PATH|\w+_NUM_THREADS|\w+_VISIBLE_DEVICES)$|(?:OMP|KMP|OMPI|MPICH|MPIR|I_MPI|UCX|FI|NCCL)_)`)

	plainWord = lazy(`^(?:[\pL\pN_@%+=:,./-]|\*\*\*)+$`)

	header = lazy(`(?i)(\b(?:authorization|cookie|x-[\w-]*(?:key|token)):\s*)[^"'\n]+`)

	// variables finds them in a script, where only capitals tell one from an argument.
	variables = lazy(`(?:^|[\s;&|(,])[A-Z_][A-Z0-9_]*=` + value)
	// inText are secrets within a word, which may be a script. The group is kept.
	inText = []func() *regexp.Regexp{
		lazy(`((?:^|\s)-+` + secretName + `\s+)` + argument),
		lazy(`(\b` + secretName + `(?:=|["']\s*[:=]\s*))` + value),
		lazy(`(\b(?:curl\s[^;&|]*?(?:-u|--user)[\s=]*[^\s:]*:|sshpass\s+-p\s*|(?:mysql|mariadb)\w*\s(?:[^;&|]*?\s)?-p))` + value),
		lazy(`\b((?:rw[jl]?|hf|gh[pousr]|github_pat|glpat|sk|xox[a-z])[_-]|AKIA|eyJ)[\w.-]*[A-Za-z0-9]{16}[\w.-]*`),
	}
	// userInfo is a URL's password, or a lone user name, which is often a token.
	userInfo = lazy(`(://[^\s:/@]*:)(?:[^\s/]*|\d*[^\s/\d]\S*)@|(://)[^\s:/@]+@`)
)

// lazy keeps compiling out of the program's start, which a hook pays for in every task.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// between parts words while they are searched as one text. The patterns take it for a space.
const between = "\f"

// maxCommandBytes is where a command is cut.
const maxCommandBytes = 1024

// Command returns a command as one line that a shell would read the same, with what looks
// like a secret masked. It errs towards masking. A long one is cut, and then ends in "…".
func Command(words []string) string {
	if len(words) == 0 {
		return ""
	}
	masked := make([]string, len(words))
	exporting := false // the words so far are env's
	for i, word := range words {
		name, secret := assignment().FindStringSubmatch(word), secretAssignment().FindString(word)
		switch script := i > 0 && scriptOption().MatchString(words[i-1]); {
		case i > 0 && secretOption().MatchString(words[i-1]) && !strings.HasPrefix(word, "--"):
			masked[i] = mask
		case !script && secret != "":
			masked[i] = secret + mask
		case !script && name != nil && (exporting || name[1] == strings.ToUpper(name[1])) && !tuning().MatchString(name[1]):
			masked[i] = name[0] + mask
		default:
			masked[i] = header().ReplaceAllString(word, "${1}"+mask)
		}
		exporting = filepath.Base(word) == "env" || exporting && (name != nil || strings.HasPrefix(word, "-"))
	}
	masked = strings.Split(text(strings.Join(masked, between)), between)
	for i, word := range masked {
		if word == ":" || !plainWord().MatchString(word) { // a colon parts the programs of a launch
			masked[i] = scheduler.Quote(word)
		}
	}
	line := strings.ToValidUTF8(strings.Join(masked, " "), "?")
	if len(line) > maxCommandBytes {
		return strings.ToValidUTF8(line[:maxCommandBytes], "") + "…"
	}
	return line
}

func text(line string) string {
	line = userInfo().ReplaceAllString(line, "${1}${2}"+mask+"@")
	for _, pattern := range inText {
		line = pattern().ReplaceAllString(line, "${1}"+mask)
	}
	return variables().ReplaceAllStringFunc(line, func(found string) string {
		name, _, _ := strings.Cut(found, "=")
		if tuning().MatchString(strings.TrimLeft(name, " \t\n\f;&|(,")) {
			return found
		}
		return name + "=" + mask
	})
}
