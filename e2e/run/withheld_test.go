package run

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// script runs a line of bash, in which RUN, MPIRUN and HELLO stand for commands. The file
// "key" holds a secret, and "dir" one more.
func (s *site) script(t *testing.T, mpi rig.MPI, line string) *job {
	t.Helper()
	local := t.TempDir()
	line = strings.NewReplacer(
		"MPIRUN", strings.Join(mpi.Launch(1), " "), "RUN", `"$0" run --name "$1" --`, "HELLO", s.hello[mpi],
	).Replace(`printf 'sec%s\n' ret >key; mkdir dir; yes "$(<key)" | head -c 5000000 >dir/notes; ` + line)
	env := slices.Concat(s.Env, []string{"RANKWATCH_SHM=" + local, "RANKWATCH_SPOOL=" + local})
	return &job{Process: rig.Start(t, env, "bash", "-c", line, rig.Binary(t), t.Name()), site: s, t: t, local: local}
}

// stored is all that the server has of a finished job's output, and what it says of the rest.
func (j *job) stored() (text, note string) {
	j.t.Helper()
	j.finish(0) // and so has its collector
	id := j.await(launched).ID
	var all struct{ Launches []api.Launch }
	j.site.Get(j.t, fmt.Sprintf("/jobs/%d/launches", id), &all)
	for _, launch := range all.Launches {
		var page api.OutputPage
		j.site.Get(j.t, fmt.Sprintf("/jobs/%d/output?launch=%d", id, launch.ID), &page)
		for _, piece := range page.Pieces {
			text += piece.Text
		}
		note += page.Uncaptured
	}
	return text, note
}

func TestOnlyLogsAreStored(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const piped, python = "The stdout of this launch is piped on", `python3 -c 'import subprocess, sys; subprocess.check_output(sys.argv[1:])'`
	for name, c := range map[string]struct{ line, stored, note string }{
		"to a file":           {`RUN MPIRUN cat key >log`, "secret\n", ""},
		"through tee":         {`RUN MPIRUN cat key 2>&1 | tee log`, "secret\n", ""},
		"a script's tee":      {`RUN bash -c 'exec > >(tee log); MPIRUN cat key'`, "secret\n", ""},
		"a tee that is late":  {`RUN bash -c 'exec > >(for ((i = 0; i < 3000; i++)); do :; done; tee log); MPIRUN cat key'`, "secret\n", ""},
		"to what started run": {python + ` RUN MPIRUN cat key`, "secret\n", ""},
		"piped":               {`RUN MPIRUN sh -c 'cat key; echo warning >&2' | md5sum`, "warning\n", piped},
		"piped in the job":    {`RUN sh -c 'MPIRUN cat key | md5sum'`, "", piped},
		"piped with stderr":   {`RUN MPIRUN sh -c 'cat key >&2' 2>&1 | md5sum`, "", "The stderr of this launch is piped on"},
		"piped past tee":      {`RUN MPIRUN cat key | tee log | md5sum`, "", piped},
		"piped to a loop":     {`RUN MPIRUN cat key | while read -r _; do :; done`, "", piped},
		"piped by ksh":        {`RUN ksh -c 'MPIRUN cat key | md5sum'`, "", piped},
		"a named pipe":        {`mkfifo fifo; md5sum fifo & RUN MPIRUN cat key >fifo`, "", piped},
		"a variable's value":  {`key=$(RUN MPIRUN cat key)`, "", piped},
		"read by the job":     {`RUN ` + python + ` MPIRUN cat key`, "", piped},
		"another launcher":    {`RUN env PMI_RANK=0 PMI_SIZE=1 cat key | md5sum`, "", piped},
		"no launcher":         {`RUN sh -c 'HELLO 2>/dev/null | md5sum'`, "", piped},
		"an archive":          {`RUN MPIRUN sh -c 'tar cf - dir | cat' >dir.tar`, "", "The stdout of rank 0 is binary"},
		"compressed":          {`RUN MPIRUN gzip -fc dir/notes >notes.gz`, "", "is binary"},
		"a binary part":       {`RUN MPIRUN sh -c 'seq 100; seq 9 | tr "\n" "\0"; echo; echo end' >log`, numbers(100) + "end\n", "has binary parts"},
		"off, misspelt":       {`RANKWATCH_OUTPUT=0 RUN MPIRUN cat key >log`, "", "output is turned off"},
		"off for the site":    {`echo 'client: {output: off}' >site; RANKWATCH_CONFIG=site RANKWATCH_OUTPUT=on RUN MPIRUN cat key >log`, "", "output is turned off"},
		"off for another launch": {
			`mkfifo begun end; RUN sh -c 'RANKWATCH_OUTPUT=off MPIRUN sh -c "cat key; : >begun; cat end" & cat begun; MPIRUN echo kept; : >end; wait' >log`,
			"kept\n", "output is turned off",
		},
	} {
		for _, mpi := range rig.Both() {
			t.Run(name+" "+string(mpi), func(t *testing.T) {
				t.Parallel()
				if text, note := s.script(t, mpi, c.line).stored(); text != c.stored || !strings.Contains(note, c.note) || c.note == "" && note != "" {
					t.Errorf("stored %.200q with the note %q; want %.200q with %q", text, note, c.stored, c.note)
				}
			})
		}
	}
}

func numbers(last int) (text string) {
	for n := range last {
		text += fmt.Sprintln(n + 1)
	}
	return text
}

func TestStacksHoldNoOutputThatIsLeftOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	program := rig.MPICH.Compile(t, "testdata/unflushed.c")[0]
	for name, c := range map[string]struct {
		line  string
		shown bool
	}{
		"a log":             {`RUN MPIRUN APP >log`, true},
		"piped":             {`RUN MPIRUN APP | md5sum`, false},
		"piped by the rank": {`RUN MPIRUN sh -c 'APP | md5sum' >log`, false},
		"off":               {`RANKWATCH_OUTPUT=off RUN MPIRUN APP >log`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := s.script(t, rig.MPICH, strings.Replace(c.line, "APP", program, 1))
			var tree string
			rig.Eventually(t, "a stack from after the print", func() (bool, any) {
				stacks := s.Command(t, "stacks", fmt.Sprint("id:", j.await(launched).ID))
				stacks.Wait()
				tree = stacks.Stdout()
				return strings.Contains(tree, "await_stop"), tree + stacks.Stderr()
			})
			if strings.Contains(tree, "in the buffer") != c.shown {
				t.Errorf("the stacks are:\n%s", tree)
			}
			j.stop()
			j.finish(0)
		})
	}
}

func TestAHookCarriesTheSitesOutputSetting(t *testing.T) {
	t.Parallel()
	const script = `echo 'client: {output: off}' >site; "$0" --config site hook slurm >hook; rm site; SLURM_JOB_ID=7 RANKWATCH_OUTPUT=on bash hook`
	prolog := rig.Start(t, rig.CleanEnv(t), "sh", "-ec", script, rig.Binary(t))
	if prolog.Wait() != 0 || !strings.Contains(prolog.Stdout(), "export RANKWATCH_OUTPUT=off\n") {
		t.Errorf("the prolog printed %q", prolog.Stdout())
	}
}

func TestCommandsAreMaskedBeforeTheyAreSent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	j := s.run(t, rig.MPICH.Launch(1, "env", "KEY=hunter2", "true", "--db-password=hunter2", "--api-key", "hunter2", "postgres://u:hunter2@h")...)
	j.finish(0)
	var page struct{ Launches []api.Launch }
	s.Get(t, fmt.Sprintf("/jobs/%d/launches", j.await(launched).ID), &page)
	if got := page.Launches[0].Command; got != "env KEY=*** true --db-password=*** --api-key *** postgres://u:***@h" {
		t.Errorf("the command is %q", got)
	}
}

// Open MPI and UCX open their ranks to tracing by themselves, where Yama is on. Without
// those transports, nothing may.
func TestTheProbeOpensNoProcessToTracing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	guard := rig.MPICH.Compile(t, "testdata/no_ptracer.c")[0]
	j := s.run(t, append([]string{"UCX_MODULES=^cma", guard}, rig.MPICH.Launch(2, "sh", "-c", "$0; true", s.hello[rig.MPICH])...)...)
	j.finish(0)
	j.awaitStored(1, "stdout", "hello from 1\n")
}
