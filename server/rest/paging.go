package rest

import (
	"strconv"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/read"
)

// Paging is the part of a request that picks a page of a list.
type Paging struct {
	Cursor string `query:"cursor" doc:"The last page's next. Leave it out for the first page."`
	Limit  int    `query:"limit" minimum:"1" maximum:"5000" default:"100" doc:"The most items to return."`
}

// position reads a cursor, which is the key of an item. No cursor is 0.
func position(cursor string) (int64, error) {
	if cursor == "" {
		return 0, nil
	}
	key, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil || key < 0 {
		return 0, invalid("the cursor %q is not the next of an earlier page", cursor)
	}
	return key, nil
}

// page is the part of a list that a request means. The cursor of a ranking, which has
// no key, is a place in it.
func (p Paging) page(ranking bool) (read.Page, error) {
	at, err := position(p.Cursor)
	if ranking {
		return read.Page{Offset: int(at), Limit: p.Limit}, err
	}
	return read.Page{Before: at, Limit: p.Limit}, err
}

// next makes the cursor from the last item of a page, if there are more.
func next[T any](items []T, more bool, key func(T) int64) api.More {
	if !more {
		return api.More{}
	}
	return api.More{Next: strconv.FormatInt(key(items[len(items)-1]), 10)}
}

// cut makes a page of the first items.
func cut[T any](items []T, limit int, key func(T) int64) ([]T, api.More) {
	page := append([]T{}, items[:min(len(items), limit)]...) // never null in JSON
	return page, next(page, len(items) > limit, key)
}

// pageAfter makes a page of a whole list whose keys are positive and rise.
func pageAfter[T any](items []T, paging Paging, key func(T) int64) ([]T, api.More, error) {
	after, err := position(paging.Cursor)
	for len(items) > 0 && key(items[0]) <= after {
		items = items[1:]
	}
	items, more := cut(items, paging.Limit, key)
	return items, more, err
}
