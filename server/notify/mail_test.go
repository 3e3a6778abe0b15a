package notify_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/notify"
	"github.com/rankwatch/rankwatch/server/notify/smtptest"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

type post struct {
	*smtptest.Server
	db *pgxpool.Pool
}

func newPost(t *testing.T, change func(*notify.Route)) post {
	t.Parallel()
	p := post{smtptest.Start(t, "127.0.0.1"), pgtest.New(t)}
	r := notify.Route{Name: "owners", Service: "email", URL: "smtp://" + p.Address}
	r.From, r.Domain, r.Gather = "rankwatch@site.example", "site.example", time.Millisecond
	if change != nil {
		change(&r)
	}
	start(t, p.db, r)
	return p
}

// await returns a user's nth mail.
func (p post) await(t *testing.T, user string, n int) smtptest.Mail {
	t.Helper()
	rig.Eventually(t, "mail to "+user, func() (bool, any) { return len(p.To(user+"@site.example")) >= n, p.To("") })
	return p.To(user + "@site.example")[n-1]
}

// wantOnly lets all that is due go first, by waiting for a mail that comes after it.
func (p post) wantOnly(t *testing.T, user string, mails int) {
	t.Helper()
	before := len(p.To("last@site.example"))
	eventstest.Open(t, p.db, eventstest.Incident{User: "last"})
	p.await(t, "last", before+1)
	if got := p.To(user + "@site.example"); len(got) != mails {
		t.Errorf("%s got %d mails, not %d: %+v", user, len(got), mails, got)
	}
}

func TestOneMailAJobWithItsTextAsText(t *testing.T) {
	p := newPost(t, nil)
	opened := eventstest.Open(t, p.db, eventstest.Incident{Name: "<b>größe</b>\r\nBcc: eve@site.example", Verdict: api.Verdict{
		Health: api.Stalled, Summary: "Rank 2 waits at <x>.c:1.", NextStep: "Look there.", Roles: []api.Role{{LastOutput: []string{"private"}}},
	}})
	p.wantOnly(t, "ann", 0)
	worsen(t, p.db, opened)
	m := p.await(t, "ann", 1)
	if !strings.Contains(m.Subject, "größe") || m.Header.Get("Bcc") != "" || len(m.To) != 1 || strings.Contains(m.Text+m.HTML, "private") {
		t.Errorf("the mail is %+v", m)
	}
	if !strings.Contains(m.Text, "at <x>.c:1.\n\nLook there.\n\nhttps://watch.example/jobs/1\n") || !strings.Contains(m.HTML, "&lt;x&gt;") || strings.Contains(m.HTML, "<b>gr") {
		t.Errorf("the mail is %+v", m)
	}
	resolve(t, p.db, opened)
	eventstest.Another(t, p.db, opened)
	p.wantOnly(t, "ann", 1)

	opened.Type, opened.Note = events.PolicyNotice, "will be cancelled in 10 min."
	eventstest.Update(t, p.db, opened, `SELECT $1::bigint`)
	if m := p.await(t, "ann", 2); !strings.Contains(m.Subject, "will be cancelled") {
		t.Errorf("the warning is %+v", m)
	}
}

func TestAnArrayIsOneDigest(t *testing.T) {
	p := newPost(t, nil)
	tasks := func(first, last int) {
		err := pgx.BeginFunc(t.Context(), p.db, func(tx pgx.Tx) error {
			for task := first; task <= last; task++ {
				eventstest.Open(t, tx, eventstest.Incident{Scheduler: "slurm", SchedulerID: fmt.Sprint("77_", task)})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	tasks(1, 60)
	if m := p.await(t, "ann", 1); !strings.Contains(m.Subject, "59 more jobs") || !strings.Contains(m.Text, "And 10 more") {
		t.Errorf("the digest is %+v", m)
	}
	tasks(61, 62)
	p.wantOnly(t, "ann", 1)
}

func TestWhatPassesAUsersLimitGoesLaterAsOne(t *testing.T) {
	p := newPost(t, func(r *notify.Route) { r.PerHour = 2 })
	for i, name := range []string{"first", "second", "third", "fourth"} {
		eventstest.Open(t, p.db, eventstest.Incident{Name: name})
		p.await(t, "ann", min(i+1, 2))
	}
	p.wantOnly(t, "ann", 2)
	if _, err := p.db.Exec(t.Context(), `UPDATE chat_outbox SET done_at = done_at - interval '1 hour'`); err != nil {
		t.Fatal(err)
	}
	if m := p.await(t, "ann", 3); !strings.Contains(m.Text, "third") || !strings.Contains(m.Text, "fourth") {
		t.Errorf("the mail is %+v", m)
	}
}

func TestWhoGetsMail(t *testing.T) {
	p := newPost(t, nil)
	with := func(user, setting string) {
		err := pgx.BeginFunc(t.Context(), p.db, func(tx pgx.Tx) error {
			_, err := tx.Exec(t.Context(), `UPDATE jobs SET `+setting+` WHERE id = $1`, eventstest.Open(t, tx, eventstest.Incident{User: user}).JobID)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	with("nobody", "no_mail = false")
	with("later", "no_mail = false")
	with("quiet", "no_mail = true")
	with("bob", "mail_to = 'cy, di@elsewhere.example'")
	with("ed", "mail_to = 'not an address'")
	if m := p.await(t, "cy", 1); !slices.Equal(m.To, []string{"cy@site.example", "di@elsewhere.example"}) {
		t.Errorf("it went to %q", m.To)
	}
	p.await(t, "ed", 1)
	p.wantOnly(t, "quiet", 0)
	var kept string
	if err := p.db.QueryRow(t.Context(), `SELECT string_agg(owner, ' ') FROM chat_outbox WHERE done_at IS NULL AND owner <> 'last'`).Scan(&kept); err != nil || kept != "later" {
		t.Errorf("mail is kept for %q, %v", kept, err)
	}
}

func TestMailWaitsForASlowPollersAddress(t *testing.T) {
	p := newPost(t, func(r *notify.Route) { r.Gather = time.Hour })
	exec := func(sql string) {
		if _, err := p.db.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	exec(`INSERT INTO listings VALUES ('big', 'slurm', now())`)
	eventstest.Open(t, p.db, eventstest.Incident{User: "ann", Scheduler: "slurm", SchedulerID: "7_1"})
	eventstest.Open(t, p.db, eventstest.Incident{User: "bob", Scheduler: "sge", SchedulerID: "8_1"})
	rig.Eventually(t, "both to be queued", func() (bool, any) {
		var queued int
		err := p.db.QueryRow(t.Context(), `SELECT count(*) FROM chat_outbox`).Scan(&queued)
		return queued == 2, err
	})
	exec(`UPDATE jobs SET confirmed_at = now();
		UPDATE chat_outbox SET queued_at = queued_at - interval '40 s', due_at = now() - CASE owner WHEN 'ann' THEN 2 ELSE 1 END * interval '1 s'`)
	p.await(t, "bob", 1) // whose cluster has no poller
	exec(`UPDATE jobs SET mail_to = 'cy' WHERE owner = 'ann'`)
	p.await(t, "cy", 1)
}

func TestACrashIsMailedOnlyIfAsked(t *testing.T) {
	for mails, name := range []string{"by default", "if asked"} {
		t.Run(name, func(t *testing.T) {
			p := newPost(t, func(r *notify.Route) { r.Crashes = mails == 1 })
			eventstest.Crash(t, p.db, "Rank 2 died of SIGSEGV.")
			if mails == 1 && !strings.Contains(p.await(t, "ann", 1).Text, "crashed.\n\nRank 2 died of SIGSEGV.") {
				t.Errorf("the mail is %+v", p.To(""))
			}
			p.wantOnly(t, "ann", mails)
		})
	}
}
