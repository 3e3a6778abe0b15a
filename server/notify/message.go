package notify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/server/events"
)

// These bounds keep any message inside the tightest of the services' limits:
// Slack's 3,000 characters a section, and Teams' 28 KB with all text escaped.
const (
	maxText        = 1200
	maxOutput      = 1000
	digestLines    = 10
	maxDigestEntry = 200
)

// message is what to say, before it takes the shape of a service. Its text has
// been defused, so it pings nobody however it is shown.
type message struct {
	id     string // the same if it is sent again
	kind   string // an event's type, "digest" or "test"
	text   string
	detail string // the next step, or a digest's list
	output string // the job's own lines
	link   string
	events []events.Event
}

func single(e events.Event, output []string) message {
	m := message{id: fmt.Sprint("event-", e.ID), kind: string(e.Type), text: clip(e.Text, maxText), link: e.URL, events: []events.Event{e}}
	m.detail = clip(events.Defuse(e.NextStep()), maxText)
	lines := make([]string, len(output))
	for i, line := range output {
		lines[i] = clip(events.Defuse(line), maxOutput/len(output))
	}
	m.output = strings.Join(lines, "\n")
	return m
}

// digest sums many events up, and lists the largest jobs that are held up.
func digest(all []events.Event, linkBase string) message {
	count := map[events.Type]int{}
	for _, e := range all {
		count[e.Type]++
	}
	text := fmt.Sprintf("Many incidents at once: %d opened, %d resolved.",
		count[events.IncidentOpened]+count[events.IncidentChanged], count[events.IncidentResolved])
	if notices := count[events.PolicyNotice]; notices > 0 {
		text += fmt.Sprintf(" Notices from the hang policy: %d.", notices)
	}
	if crashes := count[events.LaunchCrashed]; crashes == len(all) {
		text = fmt.Sprintf("Many crashes at once: %d.", crashes)
	} else if crashes > 0 {
		text += fmt.Sprintf(" Crashes: %d.", crashes)
	}
	weight := func(e events.Event) int {
		if e.Type == events.IncidentResolved {
			return -1
		}
		return e.Job.Size
	}
	listed := slices.Clone(all)
	slices.SortStableFunc(listed, func(a, b events.Event) int { return weight(b) - weight(a) })
	var lines []string
	for _, e := range listed[:min(len(listed), digestLines)] {
		lines = append(lines, "• "+clip(e.Text, maxDigestEntry))
	}
	if more := len(all) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more.", more))
	}
	return message{
		id:     fmt.Sprintf("digest-%d-%d", all[0].ID, all[len(all)-1].ID),
		kind:   "digest",
		text:   text,
		detail: strings.Join(lines, "\n"),
		link:   strings.TrimSuffix(linkBase, "/") + "/incidents",
		events: all,
	}
}

func clip(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:max(limit-1, 0)]) + "…"
	}
	return text
}
