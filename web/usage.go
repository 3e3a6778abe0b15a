package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

const (
	usageRowsShown = 200
	columnsShown   = 12
	monthLayout    = "2006-01"
)

// usageFilters are those that the list of jobs has too.
func usageFilters() []string {
	return []string{"user", "account", "cluster", "partition", "program", "since", "until"}
}

type usageView struct {
	api.Usage
	period read.Period
}

func (p *Pages) readUsage(ctx context.Context) (v usageView, err error) {
	filter, err := jobFilter(ctx)
	if v.period = filter.Period; err == nil {
		v.Usage, err = p.read.Usage(ctx, auth.From(ctx), cmp.Or(param(ctx, "by"), "user"), filter)
	}
	return v, err
}

func (p *Pages) usage(ctx context.Context) (templ.Component, error) {
	v, err := p.readUsage(ctx)
	return usagePage(v), err
}

func (p *Pages) downloadUsage(w http.ResponseWriter, r *http.Request) error {
	v, err := p.readUsage(r.Context())
	if err != nil {
		return err
	}
	attachment(w, "text/csv", "usage-by-"+v.By+".csv")
	_, _ = w.Write([]byte("\uFEFF")) // or Excel would not take it for UTF-8
	_ = v.WriteCSV(w)                // the reader has gone
	return nil
}

// month is the one that lies so many after this one.
func month(after int) string {
	now := time.Now().UTC()
	return now.AddDate(0, after, 1-now.Day()).Format(monthLayout)
}

// jobsLink leads to the jobs that a row adds up.
func (v usageView) jobsLink(ctx context.Context, row api.UsageRow) string {
	pairs := append(carried(ctx, usageFilters()...), v.By, row.Key)
	if start, err := time.Parse(monthLayout, row.Key); err == nil && v.By == "month" {
		pairs = append(pairs, "month", "")
		if start.After(v.period.Since) {
			pairs = append(pairs, "since", row.Key)
		}
		if end := start.AddDate(0, 1, 0); v.period.Until.IsZero() || end.Before(v.period.Until) {
			pairs = append(pairs, "until", end.Format(monthLayout))
		}
	}
	return link(ctx, "/", pairs...)
}

func (v usageView) label(row api.UsageRow) string { return cmp.Or(terminal.Line(row.Key), "no "+v.By) }

// columns are the rows that the chart has room for: the largest, or the last months.
func (v usageView) columns() (rows []api.UsageRow, most float64) {
	if rows = v.Rows[:min(len(v.Rows), columnsShown)]; v.By == "month" {
		rows = v.Rows[max(len(v.Rows)-columnsShown, 0):]
	}
	return rows, slices.MaxFunc(rows, func(a, b api.UsageRow) int { return cmp.Compare(a.CoreHours, b.CoreHours) }).CoreHours
}

func wastedShare(row api.UsageRow) string {
	if row.WastedCoreHours == 0 {
		return ""
	}
	return percent(int(1e6*row.WastedCoreHours/row.CoreHours), 1e6)
}
