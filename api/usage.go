package api

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
)

// UsageKeys are what usage can be added up by.
func UsageKeys() []string { return []string{"user", "account", "partition", "program", "month"} }

// Usage is what jobs have cost in a period.
type Usage struct {
	By    string     `json:"by"`
	Rows  []UsageRow `json:"rows" doc:"Months in order, and others by core_hours, the largest first."`
	Total UsageRow   `json:"total"`
}

// UsageRow is what some jobs have cost.
type UsageRow struct {
	Key             string  `json:"key" doc:"Empty for the jobs that have none. A month, such as 2030-01, is in UTC."`
	Jobs            int     `json:"jobs" doc:"That ran at some time in the period."`
	CoreHours       float64 `json:"core_hours"`
	WastedCoreHours float64 `json:"wasted_core_hours" doc:"The part of core_hours in which they were held up."`
	SavedCoreHours  float64 `json:"saved_core_hours" doc:"From where the policy ended them to their time limits."`
	Hangs           int     `json:"hangs" doc:"Jobs that hung, or ended while held up."`
	Crashes         int     `json:"crashes" doc:"Jobs in which a launch crashed."`
}

// formula matches what a spreadsheet would work out, at the start of a cell. Some take
// a semicolon or a tab for the end of one, whatever the quotes.
var formula = regexp.MustCompile(`(^|[;\t\r\n])([\s"]*[-=+@＝＋－＠])`)

// WriteCSV writes the rows under the names that they have in JSON.
func (u Usage) WriteCSV(w io.Writer) error {
	hours := func(h float64) string { return strconv.FormatFloat(h, 'f', 4, 64) }
	rows := [][]string{{"key", "jobs", "core_hours", "wasted_core_hours", "saved_core_hours", "hangs", "crashes"}}
	for _, r := range u.Rows {
		rows = append(rows, []string{
			formula.ReplaceAllString(r.Key, "$1'$2"), strconv.Itoa(r.Jobs), hours(r.CoreHours), hours(r.WastedCoreHours), hours(r.SavedCoreHours),
			strconv.Itoa(r.Hangs), strconv.Itoa(r.Crashes),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
