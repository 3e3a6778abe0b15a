package backtrace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/internal/backtrace"
)

const openMPI = `[n2:77] *** Process received signal ***
[n2:77] Signal: Segmentation fault (11)
[n2:77] Failing at address: (nil)
[n2:77] [ 0] /lib/libc.so.6(+0x3c050)[0x7f01]
[n2:77] [ 1] ./app(solve+0x85)[0x55d1]
[n2:77] *** End of error message ***
`

const python = `Traceback (most recent call last):
  File "train.py", line 9, in <module>
    step()
  File "train.py", line 5, in step
    raise KeyError(secret)
KeyError: 'secret'
`

func TestRead(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"Open MPI":      {"step 1\n" + openMPI, "11  [7f01 ::0] [55d1 solve::0]"},
		"in a terminal": {strings.ReplaceAll(openMPI, "\n", "\r\n"), "11  [7f01 ::0] [55d1 solve::0]"},
		"survived":      {openMPI + strings.Repeat("step\n", 20), "0 "},
		"UCX": {
			"[n2:7:0:7] Caught signal 8 (Floating point exception: integer divide by zero)\n==== backtrace (tid: 7) ====\n" +
				" 0  /lib/libucs.so.0(ucs_handle_error+0x2dc) [0x7f02]\n 1  ./app(+0x11d7) [0x55d2]\n=================================\n",
			"8  [7f02 ucs_handle_error::0] [55d2 ::0]",
		},
		"gfortran": {
			"Program received signal SIGSEGV: Segmentation fault - invalid memory reference.\n\nBacktrace for this error:\n" +
				"#0  0x7f03 in ???\n#1  0x55d3 in relax\n\tat /src/app.f90:12\n",
			"11  [7f03 ::0] [55d3 relax:/src/app.f90:12]",
		},
		"a Fortran check":    {"At line 8 of file app.f90\nFortran runtime error: Index '5' above upper bound of 4\n", "0  [0 :app.f90:8]"},
		"C++":                {"terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n" + openMPI, "11 std::bad_alloc [7f01 ::0] [55d1 solve::0]"},
		"Python":             {python, "0 KeyError [0 step:train.py:5] [0 <module>:train.py:9]"},
		"torch":              {"[rank1]: " + strings.ReplaceAll(strings.TrimSpace(python), "\n", "\n[rank1]: "), "0 KeyError [0 step:train.py:5] [0 <module>:train.py:9]"},
		"a logged exception": {python + strings.Repeat("step\n", 20), "0 "},
	} {
		trace := backtrace.Read(c.text)
		got := fmt.Sprint(trace.Signal, " ", trace.Exception)
		for _, f := range trace.Frames {
			got += fmt.Sprintf(" [%x %s:%s:%d]", f.Address, f.Function, f.File, f.Line)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
