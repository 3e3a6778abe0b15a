// Package static embeds the style sheets, scripts and fonts of the pages.
package static

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
)

//go:embed css js vendor icon.svg
var files embed.FS

//go:embed css/base.css
var baseStyle string

//go:embed css/evidence.css
var evidenceStyle string

// ReportStyle is the CSS of everything that a report can hold.
func ReportStyle() string { return baseStyle + evidenceStyle }

// Assets serves the embedded files.
type Assets struct {
	// Version changes with any file. It is part of their URLs, so that browsers
	// may keep them for good.
	Version string

	plain, packed map[string][]byte
}

// Load reads and compresses the files.
func Load() (*Assets, error) {
	assets := &Assets{plain: map[string][]byte{}, packed: map[string][]byte{}}
	hash := sha256.New()
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := files.ReadFile(name)
		hash.Write(data)
		assets.plain[name], assets.packed[name] = data, pack(data)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the embedded files of the pages: %w", err)
	}
	assets.Version = fmt.Sprintf("%x", hash.Sum(nil)[:6])
	return assets, nil
}

func pack(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

// Serve answers a request for one file. A page from a replica of another
// version gets today's file too, but may not keep it.
func (a *Assets) Serve(w http.ResponseWriter, r *http.Request, version, name string) {
	data, found := a.plain[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	if version == a.Version {
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	if kind := mime.TypeByExtension(path.Ext(name)); kind != "" {
		header.Set("Content-Type", kind)
	} else {
		header.Set("Content-Type", http.DetectContentType(data))
	}
	header.Add("Vary", "Accept-Encoding")
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		data = a.packed[name]
	}
	_, _ = w.Write(data) // the browser has gone
}
