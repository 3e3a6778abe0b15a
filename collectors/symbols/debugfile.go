package symbols

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
)

const debugRoot = "/usr/lib/debug"

// findDebugFile looks for a module's separate debug information where gdb does.
// Only a file with the module's build id counts: a stale one would give wrong lines.
func findDebugFile(path string, module *image) *image {
	id := buildID(module)
	if len(id) < 2 || module.section(".debug_info") != nil {
		return nil
	}
	candidates := []string{fmt.Sprintf("%s/.build-id/%x/%x.debug", debugRoot, id[:1], id[1:])}
	if link, _, _ := bytes.Cut(smallSection(module, ".gnu_debuglink"), []byte{0}); len(link) > 0 {
		folder, name := filepath.Dir(path), filepath.Base(string(link))
		candidates = append(candidates,
			filepath.Join(folder, name), filepath.Join(folder, ".debug", name), filepath.Join(debugRoot, folder, name))
	}
	for _, candidate := range candidates {
		file := openRegular(candidate)
		if file == nil {
			continue
		}
		if found := (&image{file, parseELF(file)}); bytes.Equal(buildID(found), id) {
			return found
		}
		_ = file.Close()
	}
	return nil
}

func buildID(i *image) []byte {
	const header = 16 // three words and "GNU\0"
	note := smallSection(i, ".note.gnu.build-id")
	return note[min(header, len(note)):]
}

func smallSection(i *image, name string) []byte {
	s := i.section(name)
	if s == nil || s.ReaderAt == nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(s, 0, 512))
	return data
}
