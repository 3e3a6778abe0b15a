package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// These lines have the form of Slurm 22.05's, and from job 15 on of 25.11's, with ~ for the separator.
const listing = `5~0~ann~(null)~main~FAILED~n3~1~365-00:00:00~1000~1010~768~exit~
6~0~ann~(null)~main~FAILED~n3~1~5:00~1000~1010~9~signal~
4_[2-5%1]~0~ann~(null)~main~PENDING~~1~UNLIMITED~N/A~N/A~0~array~
4_1~0~ann~bio~main~SUSPENDED~n3~2K~1-02:03:00~1000~9999~0~array~
1+1~0~ann~(null)~gpu~RUNNING~n[1-2]~2~UNLIMITED~1000~NONE~0~part~
1+0~0~ann~(null)~main~COMPLETED~n2~1~UNLIMITED~1000~1010~0~leader~
3~0~bob~(null)~main~RUNNING~n[1-3]~3~1:00:00~1000~4600~0~a|b
9|0|root~
12~1~ann~(null)~main~COMPLETING~n[1-2]~2~UNLIMITED~1005~NONE~0~requeued~
13~1~ann~(null)~main~PENDING~~2~UNLIMITED~1125~NONE~0~requeued~
14~0~ann~(null)~main~CANCELLED~~1~UNLIMITED~1020~1020~0~never ran~
15~0~ann~(null)~main~FAILED~n3~1~5:00~1000~1010~3:0~exit~
16~0~ann~(null)~main~FAILED~n3~1~5:00~1000~1010~0:9~signal~
17~0~ann~(null)~main~COMPLETED~n3~1~5:00~1000~1010~0:0~done~
18~1~ann~(null)~main~EXPEDITING~n3~1~5:00~1000~NONE~0:0~expedited~
`

func TestParse(t *testing.T) {
	jobs, err := parse(listing, "~")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, j := range jobs {
		line := fmt.Sprintf("%s#%d %q %s/%s %s %v cores=%d limit=%d %d-%d", j.SchedulerID, j.Attempt, j.Name, j.Account, j.Partition,
			j.State, j.Nodes, j.Cores, j.TimeLimitS, max(0, j.StartedAt.Unix()), max(0, j.EndedAt.Unix()))
		if j.ExitCode != nil {
			line += fmt.Sprint(" exit=", *j.ExitCode)
		}
		got = append(got, line)
	}
	want := []string{
		`5#0 "exit" /main failed [n3] cores=1 limit=0 1000-1010 exit=3`,
		`6#0 "signal" /main failed [n3] cores=1 limit=300 1000-1010 exit=137`,
		`4_1#0 "array" bio/main suspended [n3] cores=2048 limit=93780 1000-0`,
		`1#0 "leader" /main running [n1 n2] cores=3 limit=0 1000-0`,
		`3#0 "a|b\n9|0|root" /main running [n1 n2 n3] cores=3 limit=3600 1000-0`,
		`13#1 "requeued" /main pending [] cores=2 limit=0 0-0`,
		`14#0 "never ran" /main cancelled [] cores=1 limit=0 0-1020`,
		`15#0 "exit" /main failed [n3] cores=1 limit=300 1000-1010 exit=3`,
		`16#0 "signal" /main failed [n3] cores=1 limit=300 1000-1010 exit=137`,
		`17#0 "done" /main completed [n3] cores=1 limit=300 1000-1010 exit=0`,
		`18#1 "expedited" /main pending [] cores=1 limit=300 0-0`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestParseNeverTakesNonsenseForAnEmptyQueue(t *testing.T) {
	if jobs, err := parse("", "~"); err != nil || len(jobs) != 0 {
		t.Errorf("an empty queue gave %v, %v", jobs, err)
	}
	for _, out := range []string{"usage: squeue\n", listing[:len(listing)-20]} {
		if _, err := parse(out, "~"); err == nil {
			t.Errorf("no error for %.30q", out)
		}
	}
}

func parse(out, separator string) ([]wire.Record, error) {
	rows, err := parseRows(out, separator, recordColumns)
	if err != nil {
		return nil, err
	}
	return records(rows)
}
