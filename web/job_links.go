package web

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/web/parts"
)

// jobTab is one of a job's pages.
type jobTab struct {
	label string
	path  string // below the job's
	// choices are the page's own values in the address. The other pages hand them on, for the reader's return.
	choices []string
}

func jobTabs() []jobTab {
	return []jobTab{
		{"Ranks", "", []string{"mode", "group", "pick", "zoom"}},
		{"Summary", "/summary", []string{"with"}},
		{"Output", "/output", []string{"view", "stream", "q"}},
		{"Stacks", "/stacks", nil},
		{"Time spent", "/time", []string{"last"}},
		{"Details", "/details", nil},
	}
}

// tabs are those that the reader may open.
func (s *jobPage) tabs() []jobTab {
	return slices.DeleteFunc(jobTabs(), func(t jobTab) bool { return !s.SeesOutput() && (t.path == "/output" || t.path == "/stacks") })
}

// choicesBeside names the values in the address that belong to the job's pages other than one.
func choicesBeside(page string) (names []string) {
	for _, tab := range jobTabs() {
		if tab.path != page {
			names = append(names, tab.choices...)
		}
	}
	return names
}

// link leads to another of the job's pages, on the same launch and moment.
func (s *jobPage) link(ctx context.Context, page string, pairs ...string) string {
	launch := param(ctx, "launch")
	if s.replayed() != "" {
		launch = idText(s.Launch.ID)
	}
	kept := []string{"launch", launch, "incident", param(ctx, "incident"), "at", s.replayed()}
	return link(ctx, jobPath(s.Job.ID)+page, slices.Concat(kept, pairs)...)
}

// tabLink is link with all the reader's choices.
func (s *jobPage) tabLink(ctx context.Context, page string, pairs ...string) string {
	var kept []string
	for _, tab := range jobTabs() {
		kept = append(kept, carried(ctx, tab.choices...)...)
	}
	return s.link(ctx, page, append(kept, pairs...)...)
}

// switchLink leads to the same page on another launch, or with 0 on the latest.
func (s *jobPage) switchLink(ctx context.Context, page string, launchID int64) string {
	return s.tabLink(ctx, page, "launch", idText(launchID), "incident", "", "at", "")
}

func (s *jobPage) rankLink(ctx context.Context) parts.RankLink {
	return func(rank int32) string { return s.tabLink(ctx, "", "rank", strconv.Itoa(int(rank))) }
}

// replayed is the moment that the visitor chose, as it appears in addresses.
func (s *jobPage) replayed() string {
	if s.At.IsZero() || s.Past != nil {
		return ""
	}
	return unix(s.At)
}

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
