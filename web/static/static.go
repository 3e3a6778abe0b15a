// Package static embeds the style sheets, scripts and fonts of the pages.
package static

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"sync"

	"github.com/go-chi/chi/v5"
)

//go:embed css js vendor icon.svg
var files embed.FS

//go:embed css/base.css
var baseStyle string

//go:embed css/evidence.css
var evidenceStyle string

//go:embed css/output.css
var outputStyle string

// ReportStyle is the CSS of everything that a report can hold.
func ReportStyle() string { return baseStyle + evidenceStyle + outputStyle }

// Version changes with any file. It is part of their URLs, so that browsers may
// keep them for good.
var Version = sync.OnceValue(func() string {
	hash := sha256.New()
	// What is embedded can always be read, and a folder adds nothing.
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := files.ReadFile(name)
		hash.Write(data)
		return nil
	})
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
})

// Serve answers a request for one file. A page from a replica of another
// version gets today's file too, but may not keep it.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := chi.URLParam(r, "*")
	data, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	if chi.URLParam(r, "version") == Version() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), http.DetectContentType(data)))
	_, _ = w.Write(data) // the browser has gone
}
