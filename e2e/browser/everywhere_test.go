package browser_test

import (
	"testing"

	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/browser/firefox"
)

type mainPage struct{ name, address, selector, text string }

func (h *hang) mainPages() []mainPage {
	site := h.server.URL
	return []mainPage{
		{"jobs", site, "#attention", "Rank 2"},
		{"ranks", h.page, "#timeline .changes", "Stalled"},
		{"panel", h.page + "?rank=2", "#rank-output", "mesh read"},
		{"output", h.page + "/output", "#log", "mesh read"},
		{"folded", h.page + "/output?view=folded", "#log .odd", "not printed by rank 2"},
		{"stacks", h.page + "/stacks", "#tree", "read_mesh"},
		{"time", h.page + "/time", ".profile", "MPI_Allreduce"},
		{"details", h.page + "/details", "#software", "Open MPI"},
		{"incidents", site + "/incidents", "#incidents", "acknowledged by"},
		{"summary", h.page + "/summary", "#efficiency", "Useful work"},
		{"usage", site + "/usage", "#usage", "Share wasted"},
		{"nodes", site + "/nodes", "#nodes", "No node has stood out"},
		{"tokens", site + "/tokens", "#tokens", "No tokens"},
	}
}

func (h *hang) accessible(_ *testing.T, tab *chromium.Tab) {
	for _, page := range h.mainPages() {
		tab.Go(page.address)
		tab.Sees(page.selector, page.text)
		tab.Audit(page.name)
		tab.Await(`document.documentElement.dataset.theme = "dark", document.dispatchEvent(new Event("theme"))`)
		tab.Audit(page.name + "-dark")
	}
}

func (h *hang) inFirefox(t *testing.T, other *chromium.Tab) {
	other.Go("about:blank")
	tab := firefox.Open(t)
	tab.Go(h.server.SignInLink(t))
	for _, page := range h.mainPages() {
		tab.Go(page.address)
		tab.Sees(page.selector, page.text)
		tab.Audit(page.name)
	}

	tab.Go(h.page)
	tab.Painted()
	awaitCell(tab, 2, "s-silent")
	tab.Set("#mode", "call") // which only the websocket can answer
	tab.Sees("#legend", "MPI_Allreduce 3")
	tab.Keys("#grid", "c"+firefox.Enter)
	tab.Sees("#panel", "Rank 2", "culprit")
	tab.Await(`document.querySelectorAll("#panel .uplot canvas").length === 3 && (history.back(), true)`)
	tab.Await(`!panel.checkVisibility()`)
	tab.Click("#timeline .changes a", "")
	tab.Sees("#verdict", "This is the past")
}
