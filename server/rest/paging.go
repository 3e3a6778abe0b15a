package rest

import (
	"cmp"
	"strconv"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/read"
)

// Paging is the part of a request that picks a page of a list.
type Paging struct {
	Position
	Limit int `query:"limit" minimum:"1" maximum:"5000" default:"100" doc:"The most items to return."`
}

// Position is the part of a request that says where a page starts.
type Position struct {
	Cursor string `query:"cursor" doc:"The last page's next. Leave it out for the first page."`
	key    int64  // of an item, or in a ranking a place; 0 with no cursor
}

// readCursor is called by register, before the operation.
func (p *Position) readCursor() (err error) {
	if p.key, err = strconv.ParseInt(cmp.Or(p.Cursor, "0"), 10, 64); err != nil || p.key < 0 {
		return invalid("the cursor %q is not the next of an earlier page", p.Cursor)
	}
	return nil
}

func (p Paging) page() read.Page { return read.Page{Before: p.key, Limit: p.Limit} }

// next makes the cursor from the last item of a page, if there are more.
func next[T any](items []T, more bool, key func(T) int64) api.More {
	if !more {
		return api.More{}
	}
	return api.More{Next: strconv.FormatInt(key(items[len(items)-1]), 10)}
}

func cut[T any](items []T, limit int, key func(T) int64) ([]T, api.More) {
	page := append([]T{}, items[:min(len(items), limit)]...) // never null in JSON
	return page, next(page, len(items) > limit, key)
}

// pageAfter makes a page of a whole list whose keys are positive and rise.
func pageAfter[T any](items []T, paging Paging, key func(T) int64) ([]T, api.More) {
	for len(items) > 0 && key(items[0]) <= paging.key {
		items = items[1:]
	}
	return cut(items, paging.Limit, key)
}
