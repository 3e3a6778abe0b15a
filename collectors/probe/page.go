package probe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

var (
	// ErrNotReady says that a live process is still making the page.
	ErrNotReady = errors.New("the page is not ready")
	// ErrCorrupt says that the file is no page, or no longer one.
	ErrCorrupt = errors.New("the page is corrupt")
)

// storage is a page's file.
type storage interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// Page is an open page. Its methods may be called from several goroutines.
type Page struct {
	// Env holds the launcher's, scheduler's and MPI's variables as the claiming
	// process found them, and RANKWATCH_* less the token.
	Env map[string]string
	// Command and ParentCommand are the command lines of the claiming process
	// and of its parent, which is normally the launcher's daemon.
	Command, ParentCommand []string
	// NameSite, if it is set before a Snapshot, names the sites of requests and recent collectives.
	NameSite func(returnAddress uint64) wire.Site

	path string
	file storage
}

// Info is what a page says about its process.
type Info struct {
	// PID holds the rank. It changes when a descendant calls MPI_Init.
	PID int
	// StartTicks is field 22 of its /proc/PID/stat, to notice a reused pid.
	StartTicks uint64
	// ClaimerPID made the page, and may be a wrapper script.
	ClaimerPID int
	// Disowned is set if the process went on to run a launcher's daemon. It is
	// no rank: forget it and remove the page.
	Disowned bool
	// Withdrawn says that it was disowned because its limits leave no room for a collector.
	Withdrawn bool
	// Foreign says that its pids are those of another namespace, and mean nothing here.
	Foreign bool

	// Rank and Size are MPI's own answer: -1 and 0 until MPI_Init has returned.
	Rank, Size int
	Phase      wire.Phase
	// Library has the name and version of each runtime that it has begun to start.
	Library string
	// Unrecognised says that Phase is wire.Unseen because of an unknown ABI.
	Unrecognised bool
	// Contained and OtherLibc say that it is so because the rank has entered a
	// container, or its C library is not glibc.
	Contained, OtherLibc bool

	// State is ProcExited, ProcKilled or ProcVanished once the probe or the
	// forwarder has seen the process end, and ProcUnknown until then.
	State wire.ProcState
	Exit  uint8

	// Lingering says that the rank is exiting and has written all it will, and
	// waits up to 3 s for Release. Only ranks of a scheduler's job do that, as
	// it kills the collector with them.
	Lingering bool

	// Released says that a collector has reported all there is to say of the rank.
	Released bool

	Fate  Fate
	Torch Torch
	// Noticed says that a collector has told of a hang in the rank's stderr.
	Noticed bool

	// ForwarderPID and RelayPID are 0 if there is none.
	ForwarderPID, RelayPID int
}

// Open opens the page at path. After ErrNotReady, try again later; after
// ErrCorrupt, remove the file.
func Open(path string) (*Page, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("open page: %w", err)
	}
	// Asked first: a maker that has gone by now will write no more.
	making := makerAlive(path)
	mapped := mapTables(file)
	page, err := newPage(path, mapped)
	if err == nil {
		return page, nil
	}
	_ = mapped.Close()
	if making {
		err = ErrNotReady
	}
	return nil, fmt.Errorf("open page %s: %w", path, err)
}

func newPage(path string, file storage) (*Page, error) {
	page := &Page{path: path, file: file}
	header, err := page.header()
	if err != nil {
		return nil, err
	}
	var texts [len(header.TextSizes)][]string
	for i, size := range header.TextSizes {
		text := make([]byte, min(size, layout.MaxText))
		if err := read(file, layout.TextOffset+int64(i)*layout.MaxText, text); err != nil {
			return nil, err
		}
		if len(text) > 0 {
			texts[i] = strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
		}
	}
	page.Env, page.Command, page.ParentCommand = identity.Parse(texts[0]), texts[1], texts[2]
	if len(page.Command) > 3 && page.Command[0] == execName {
		page.Command = page.Command[3:]
	}
	return page, nil
}

// Path returns the page's file.
func (p *Page) Path() string { return p.path }

// Close lets go of the page and leaves its file for the next collector.
func (p *Page) Close() error { return p.file.Close() }

// Info reads the state of the process.
func (p *Page) Info() (Info, error) {
	header, err := p.header()
	if err != nil {
		return Info{}, fmt.Errorf("read page %s: %w", p.path, err)
	}
	return infoOf(header), nil
}

// Finished reports whether nothing can write to the page any more: the holder,
// the claimer, the forwarder and its relay have all gone.
func (p *Page) Finished() bool {
	header, err := p.header()
	if err != nil || slices.ContainsFunc(header.writers(), alive) {
		return err != nil
	}
	// A relay may have been taking the forwarder's place.
	again, err := p.header()
	return err != nil || slices.Equal(again.writers(), header.writers())
}

// Release lets a Lingering rank exit.
func (p *Page) Release() error { return p.write(int64(unsafe.Offsetof(layout.Header{}.Released)), 1) }

func (p *Page) write(offset int64, data ...byte) error {
	_, err := p.file.WriteAt(data, offset)
	return err
}

type header struct {
	layout.Header
	layout.Annex
	Fate  layout.Fate
	Torch layout.Torch
}

func (h *header) writers() []layout.Process {
	return []layout.Process{h.Holder, h.Claimer, h.Forwarder, h.Relay}
}

func (p *Page) header() (*header, error) {
	header := new(header)
	return header, p.readHeader(header)
}

func (p *Page) readHeader(header *header) error {
	err := cmp.Or(read(p.file, 0, unsafe.Slice(&header.Header, 1)), read(p.file, layout.AnnexOffset, unsafe.Slice(&header.Annex, 1)),
		read(p.file, layout.FateOffset, unsafe.Slice(&header.Fate, 1)), read(p.file, layout.TorchOffset, unsafe.Slice(&header.Torch, 1)))
	if err != nil {
		return err
	}
	if header.Magic != layout.Magic || header.Phase > uint32(wire.Unseen) {
		return ErrCorrupt
	}
	return nil
}

// pidSpace is the inode of this process's namespace of pids, or 0.
var pidSpace = sync.OnceValue(func() uint64 {
	var space syscall.Stat_t
	_ = syscall.Stat("/proc/self/ns/pid", &space) // a kernel may have no namespaces
	return space.Ino
})

func infoOf(header *header) Info {
	info := Info{
		PID:          int(header.Holder.PID),
		StartTicks:   header.Holder.Start,
		ClaimerPID:   int(header.Claimer.PID),
		Disowned:     header.Disowned != 0,
		Withdrawn:    header.Disowned == layout.DisownedWithdrawn,
		Foreign:      header.PidSpace != 0 && pidSpace() != 0 && header.PidSpace != pidSpace(),
		Contained:    header.WhyUnseen == layout.UnseenContainer && header.Phase == uint32(wire.Unseen),
		OtherLibc:    header.WhyUnseen == layout.UnseenLibc && header.Phase == uint32(wire.Unseen),
		RelayPID:     int(header.Relay.PID),
		Rank:         -1,
		Phase:        wire.Phase(header.Phase),
		Library:      librariesOf(header),
		Torch:        torchOf(&header.Torch),
		Unrecognised: header.Unrecognised != 0,
		Lingering:    header.Lingering != 0,
		Released:     header.Released != 0,
		ForwarderPID: int(header.Forwarder.PID),
		Fate:         fateOf(&header.Fate, header.Exit),
		Noticed:      header.Fate.Noticed != 0,
	}
	if header.Rank >= 0 && header.Rank < header.Size {
		info.Rank, info.Size = int(header.Rank), int(header.Size)
	}
	switch header.Exit &^ 0xff {
	case layout.ExitStatus:
		info.State, info.Exit = wire.ProcExited, uint8(header.Exit)
	case layout.ExitSignal:
		info.State, info.Exit = wire.ProcKilled, uint8(header.Exit)
	case layout.ExitUnknown:
		info.State = wire.ProcVanished
	}
	return info
}

// libraryName cuts MPI_Get_library_version's essay down to a name and version.
func libraryName(version string) string {
	line, _, _ := strings.Cut(version, "\n")
	line, _, _ = strings.Cut(line, ",")
	return strings.Join(strings.Fields(strings.Replace(line, "Version:", "", 1)), " ")
}

// text returns a C string as valid UTF-8.
func text(field []byte) string {
	field, _, _ = bytes.Cut(field, []byte{0})
	return strings.ToValidUTF8(string(field), "?")
}

// read fills records, which hold no pointers, from the file.
func read[T any](file io.ReaderAt, offset int64, records []T) error {
	if len(records) == 0 {
		return nil
	}
	size := len(records) * int(unsafe.Sizeof(records[0]))
	_, err := file.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&records[0])), size), offset)
	if errors.Is(err, io.EOF) {
		return ErrCorrupt
	}
	return err
}

func makerAlive(path string) bool {
	var maker layout.Process
	_, err := fmt.Sscanf(filepath.Base(path), "%d-%d"+pageSuffix, &maker.PID, &maker.Start)
	return err == nil && alive(maker)
}

func alive(process layout.Process) bool {
	stat, err := proc.ReadStat(int(process.PID))
	return err == nil && uint64(stat.Started/proc.Tick) == process.Start && !stat.State.Gone()
}
