package rest

import (
	"fmt"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
)

// Paging is the part of a request that picks a page of a list.
type Paging struct {
	Cursor string `query:"cursor" doc:"The last page's next. Leave it out for the first page."`
	Limit  int    `query:"limit" minimum:"1" maximum:"5000" default:"100" doc:"The most items to return."`
}

// More is the part of an answer that leads to the next page.
type More struct {
	Next string `json:"next" doc:"The cursor of the next page; empty on the last."`
}

// position reads a cursor, which is the key of an item. No cursor is 0.
func position(cursor string) (int64, error) {
	if cursor == "" {
		return 0, nil
	}
	key, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil || key < 0 {
		return 0, huma.Error422UnprocessableEntity(fmt.Sprintf("the cursor %q is not the next of an earlier page", cursor))
	}
	return key, nil
}

// cut makes a page of items that were read with a limit one too high. The extra
// item shows that there is more, and key gives the cursor from the last one kept.
func cut[T any](items []T, limit int, key func(T) int64) ([]T, More) {
	if len(items) <= limit {
		return orEmpty(items), More{}
	}
	return items[:limit], More{strconv.FormatInt(key(items[limit-1]), 10)}
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// pageAfter makes a page of a whole list whose keys are positive and rise.
func pageAfter[T any](items []T, paging Paging, key func(T) int64) ([]T, More, error) {
	after, err := position(paging.Cursor)
	for len(items) > 0 && key(items[0]) <= after {
		items = items[1:]
	}
	items, more := cut(items, paging.Limit, key)
	return items, more, err
}
