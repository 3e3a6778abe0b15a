package symbols

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/wire"
)

var runtimeModule = regexp.MustCompile(`^(lib(p?mpi|mpich|open-|pmix|uc[mpst]|fabric|gfortran|stdc\+\+|gcc_s|gomp|[a-z]+san\.|python|rankwatch)|mca_|python[0-9.]*$)`)

// Backtrace names the frames that a process has printed. It returns those below
// any signal handler, and the innermost that is the program's own.
func (p *Process) Backtrace(t backtrace.Trace) (stack []wire.Site, own wire.Site) {
	frames := slices.Clone(t.Frames)
	inRuntime := func(f backtrace.Frame) bool {
		return IsCLibrary(f.Module) || runtimeModule.MatchString(path.Base(f.Module)) || f.Module == "" && backtrace.IsLibrary(f.File)
	}
	for i := range frames {
		if module, _ := p.Find(frames[i].Address); module != nil {
			frames[i].Module = module.Path
		}
	}
	// A handler returns through the C library, and the frame after that was not at a call.
	trampoline := slices.IndexFunc(frames, func(f backtrace.Frame) bool { return IsCLibrary(f.Module) || !inRuntime(f) })
	if t.Signal != 0 && trampoline >= 0 && trampoline+1 < len(frames) && IsCLibrary(frames[trampoline].Module) {
		frames = frames[trampoline+1:]
		frames[0].Returns = false
	}
	for _, f := range frames[:min(len(frames), wire.MaxDeathFrames)] {
		if f.Returns {
			f.Address--
		}
		// What the program printed knows of inlined functions.
		if site := p.site(f.Address, f.Address); site != (wire.Site{}) && (f.Line == 0 || IsCLibrary(f.Module)) {
			f.Site = site
		}
		if own == (wire.Site{}) && !inRuntime(f) {
			own = f.Site
		}
		if f.Site == (wire.Site{}) {
			f.Function = cmp.Or(wire.CutText(f.Module, maxReadable), "?")
		}
		stack = append(stack, f.Site)
	}
	if own == (wire.Site{}) && t.Exception != "" {
		own = backtrace.OwnSite(slices.DeleteFunc(slices.Clone(stack), func(s wire.Site) bool { return path.Ext(s.File) != ".py" }))
	}
	return stack, own
}
