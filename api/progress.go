package api

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Progress is the application's own count of its steps, found in its output.
type Progress struct {
	Rank        int32      `json:"rank" doc:"Whose output it is in."`
	Unit        string     `json:"unit" doc:"What is counted: step, cycle, epoch, iteration, time, percent and a few more."`
	Step        float64    `json:"step" doc:"The last value seen."`
	At          time.Time  `json:"at" doc:"When that was."`
	Total       float64    `json:"total,omitempty" doc:"The value at which it ends, if the output says."`
	PerSecond   float64    `json:"per_second,omitempty" doc:"Over the last minute or two. Absent while the steps have paused."`
	ExpectedEnd *time.Time `json:"expected_end,omitempty" doc:"When it reaches the total at that rate."`
}

// UnitOf is what a heartbeat's counter counts.
func UnitOf(c wire.Counter) string { return cmp.Or(c.Unit, "step") }

// String is "step 1,200 of 5,000", "time 0.35" or "45%".
func (p *Progress) String() string {
	switch {
	case p.Unit == "percent":
		return stepNumber(p.Step) + "%"
	case p.Total > 0:
		return fmt.Sprintf("%s %s of %s", p.Unit, stepNumber(p.Step), stepNumber(p.Total))
	}
	return p.Unit + " " + stepNumber(p.Step)
}

// Rate is that of its steps, in words.
func (p *Progress) Rate() string { return Rate(p.PerSecond) }

// Rate is "12 a second" or "3.5 an hour", or empty.
func Rate(perSecond float64) string {
	rate, per := perSecond, "a second"
	switch {
	case rate <= 0:
		return ""
	case rate*60 < 1:
		rate, per = rate*3600, "an hour"
	case rate < 1:
		rate, per = rate*60, "a minute"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 3, 64), 64) // it reads what it wrote
	return stepNumber(rounded) + " " + per
}

func stepNumber(value float64) string {
	if value == math.Trunc(value) {
		return humanize.Commaf(value)
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// Pace is "step 120 of 500, 12 a second".
func (p *Progress) Pace() string {
	return strings.TrimSuffix(p.String()+", "+p.Rate(), ", ")
}

// Outlook says when a count of the job's reaches its total, against the job's time limit. It
// is empty if that is not known.
func (j Job) Outlook(p *Progress, now time.Time) string {
	if p == nil || p.ExpectedEnd == nil || j.EndedAt != nil {
		return ""
	}
	text := "ends in about " + units.Span(max(p.ExpectedEnd.Sub(now), time.Second))
	switch spare, limited := j.TimeToSpare(p); {
	case !limited:
		return text
	case spare < 0:
		return text + ", " + units.Span(-spare) + " after its time limit"
	default:
		return text + ", " + units.Span(spare) + " before its time limit"
	}
}

// TimeToSpare is how long before its time limit a count of the job's is expected to end, if both are known.
func (j Job) TimeToSpare(p *Progress) (spare time.Duration, known bool) {
	if p == nil || p.ExpectedEnd == nil || j.StartedAt == nil || j.EndedAt != nil || j.TimeLimitS == 0 {
		return 0, false
	}
	return j.StartedAt.Add(time.Duration(j.TimeLimitS) * time.Second).Sub(*p.ExpectedEnd), true
}
