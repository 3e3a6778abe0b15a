package api_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
)

// block is a fenced block of a page of the docs.
type block struct{ language, text string }

func blocksOf(t *testing.T, page string) []block {
	text, err := os.ReadFile(page)
	must(t, err)
	var blocks []block
	for _, match := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block{match[1], match[2]})
	}
	return blocks
}

// trimTo leaves out of a JSON value the fields that the docs do not show.
func trimTo(shown, got any) any {
	switch got := got.(type) {
	case map[string]any:
		fields, _ := shown.(map[string]any)
		trimmed := map[string]any{}
		for name, value := range fields {
			trimmed[name] = trimTo(value, got[name])
		}
		return trimmed
	case []any:
		if items, _ := shown.([]any); len(items) == len(got) {
			for i := range got {
				got[i] = trimTo(items[i], got[i])
			}
		}
	}
	return got
}

// The page's first block defines a function; the rest are commands and answers in turn.
func TestExamplesOfTheAPIGiveTheAnswersShown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "1234", "melt")
	job.write(2, wire.Stdout, 0, "step 6 done\n")
	job.stall(time.Minute)
	job.become(api.Stalled, time.Minute)
	scheduler, owner := s.token(auth.RoleScheduler, ""), s.token(auth.RoleUser, "ann")
	env := append(rig.CleanEnv(t), "RANKWATCH_SERVER="+s.url, "PATH="+filepath.Dir(rig.Binary(t))+":"+os.Getenv("PATH"), "no_proxy=*")

	blocks := blocksOf(t, rig.Path("docs", "api.md"))
	if len(blocks) < 20 || len(blocks)%2 != 1 {
		t.Fatalf("found %d blocks", len(blocks))
	}
	for i := 1; i < len(blocks); i += 2 {
		command, shown := blocks[i], blocks[i+1]
		job.beat(time.Minute)
		token := scheduler
		if strings.Contains(command.text, "/output") {
			token = owner
		}
		shell := rig.Start(t, append(env, "RANKWATCH_TOKEN="+token), "bash", "-ec", blocks[0].text+command.text)
		finish(t, shell, 0)
		var got, want any = shell.Stdout(), shown.text
		if shown.language == "json" {
			must(t, json.Unmarshal([]byte(shown.text), &want))
			must(t, json.Unmarshal([]byte(shell.Stdout()), &got))
		}
		same(t, command.text, trimTo(want, got), want)
	}
}

func TestConfigExamplesOfAllPagesAreValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(rig.Path("docs", "*.md"))
	must(t, err)
	dir, checked := t.TempDir(), 0
	must(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("https://example.org/a-secret-of-any-kind"), 0o600))
	for _, page := range pages {
		for _, example := range blocksOf(t, page) {
			if example.language != "yaml" || !strings.Contains("\n"+example.text, "\nserver:") {
				continue
			}
			config := regexp.MustCompile(`_file: \S+`).ReplaceAllString(example.text, "_file: secret")
			path := filepath.Join(dir, filepath.Base(page)+".yaml")
			must(t, os.WriteFile(path, []byte(config), 0o600))
			finish(t, rig.Start(t, rig.CleanEnv(t), rig.Binary(t), "serve", "--check-config", "--config", path), 0)
			checked++
		}
	}
	if checked < 3 {
		t.Errorf("found only %d examples", checked)
	}
}
