package redact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSecretsInCommandsAreMasked(t *testing.T) {
	// A bar parts the words.
	for words, want := range map[string]string{
		"app|--db-password=x y|-n|4":                      "app --db-password=*** -n 4",
		"app|--api-key|x y|in.dat":                        "app --api-key *** in.dat",
		"app|-password|-x|--hfToken=x":                    "app -password *** --hfToken=***",
		"app|postgres://u:x@h/db":                         "app postgres://u:***@h/db",
		"app|--url=redis://:x@y@h:1/0":                    "app --url=redis://:***@h:1/0",
		"app|s3://u:a/b@h":                                "app s3://u:***@h",
		"git|https://x@h/repo":                            "git https://***@h/repo",
		"env|KEY=x|licence=y z|OMP_NUM_THREADS=4|app|n=1": "env KEY=*** licence=*** OMP_NUM_THREADS=4 app n=1",
		"env|-u|A|UCX_TLS=sm|UCX_AUTH_KEY=x|DB=x|app":     "env -u A UCX_TLS=sm UCX_AUTH_KEY=*** DB=*** app",
		"app|https://h/f?a=1&sig=x&access_token=y&b=2":    "app 'https://h/f?a=1&sig=***&access_token=***&b=2'",
		"psql|host=h password=x user=u":                   "psql 'host=h password=*** user=u'",
		"curl|-H|Authorization: Bearer x|h":               "curl -H 'Authorization: ***' h",
		"curl|-s|-u|ann:x|h":                              "curl -s -u ann:*** h",
		"mysql|-u|ann|-px|db":                             "mysql -u ann -p*** db",
		`app|{"api_key": "x y", "n": 1}`:                  `app '{"api_key": *** "n": 1}'`,
		"app|hf_abcdefghijklmnopqrstuvwx":                 "app hf_***",
		`sh|-c|A=x B='y z' app --secret "p q"; app -n 1`:  "sh -c 'A=*** B=*** app --secret ***; app -n 1'",
		`bash|-lc|TOKEN=x app in.dat`:                     "bash -lc 'TOKEN=*** app in.dat'",
	} {
		if got := Command(strings.Split(words, "|")); got != want {
			t.Errorf("%s\n got %s\nwant %s", words, got, want)
		}
	}
}

func TestOrdinaryCommandsStayWhole(t *testing.T) {
	for _, line := range []string{
		"lmp -in in.melt -var x 2 -k on t 4",
		"python train.py --max-tokens 512 --tokenizer gpt2 --key-file /etc/k --passes 3 lr=0.1 model.layers=4",
		"app --use-key --verbose https://h:8443/a/b@2x.png ann@h:/data",
		"sh -c app sk-learn-benchmark_of_the_solver.py",
	} {
		if got := Command(strings.Fields(line)); got != line {
			t.Errorf("%s\nbecame %s", line, got)
		}
	}
}

func TestACommandKeepsItsWordsApartAndSaysWhenItIsCut(t *testing.T) {
	if got, want := Command([]string{"./app", "two words", "", "it's", "*.dat", ":"}), `./app 'two words' '' 'it'\''s' '*.dat' ':'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := Command([]string{"app", strings.Repeat("é", 2000)}); !strings.HasSuffix(got, "é…") || len(got) > maxCommandBytes+len("…") {
		t.Errorf("a long command became %s", got)
	}
}

func TestLogsAreText(t *testing.T) {
	for name, log := range map[string]string{
		"colours":       "\x1b[31mred\x1b[0m\r\n\a\b\t\x1b(B\x0f" + strings.Repeat("\x1b[1A\r 50%", 40),
		"Latin-1":       "temp\xe9rature \xe9lev\xe9e: 3 \xb0C\n",
		"KOI8-R":        "\xf0\xd2\xc9\xd7\xc5\xd4 \xcd\xc9\xd2\n",
		"unset strings": strings.Repeat(" name: "+strings.Repeat("\x00", 80)+" unit: \x00\x00\x00\n", 50),
		"about tar":     "the format is ustar\n",
	} {
		if !IsText([]byte(log)) || StartsBinary([]byte(log)) || HasArchive([]byte(log)) {
			t.Errorf("%s is taken for binary", name)
		}
	}
}

func TestFilesAreBinary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 4096)
	_, _ = random.Read(noise)
	var zipped, archive bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, _ = z.Write(noise)
	a := tar.NewWriter(&archive)
	if z.Close() != nil || a.WriteHeader(&tar.Header{Name: "notes.txt"}) != nil {
		t.Fatal("cannot make the samples")
	}
	numbers, _ := binary.Append(nil, binary.LittleEndian, []int32{1, 2, 3, 40, 50, 60, 70, 80, 90, 100, 110})
	for name, data := range map[string][]byte{"a key": noise[:32], "gzip": zipped.Bytes(), "tar": archive.Bytes(), "numbers": numbers} {
		if !StartsBinary(data) {
			t.Errorf("%s is taken for text", name)
		}
	}
	if !HasArchive(append([]byte("packing\n"), archive.Bytes()...)) {
		t.Error("an archive after a line is missed")
	}
	var scanner Scanner
	left := ""
	for _, piece := range []string{"before\n" + string(numbers), "more", "\nafter\n"} {
		from, to := scanner.Binary([]byte(piece))
		left += piece[:from] + piece[to:]
	}
	if left != "before\nafter\n" {
		t.Errorf("%q is left", left)
	}
}
