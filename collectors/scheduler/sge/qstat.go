package sge

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// listing is the answer of `qstat -xml`: by queue with -f, and by slot with -g t.
type listing struct {
	XMLName xml.Name `xml:"job_info"`
	Queues  []struct {
		Name string  `xml:"name"` // queue@node
		Jobs []entry `xml:"job_list"`
	} `xml:"queue_info>Queue-List"`
	Slots   []entry `xml:"queue_info>job_list"`
	Waiting []entry `xml:"job_info>job_list"`
}

// entry is a job's share of one queue on one node, one of its slots, or a waiting job.
type entry struct {
	Number   string `xml:"JB_job_number"`
	Tasks    string `xml:"tasks"`
	Name     string `xml:"JB_name"`
	User     string `xml:"JB_owner"`
	State    string `xml:"state"`
	Queue    string `xml:"queue_name"` // of a slot
	Start    string `xml:"JAT_start_time"`
	Slots    int    `xml:"slots"`
	Requests []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	} `xml:"hard_request"`
}

func parseListing(out []byte) (answer listing, err error) {
	if err := xml.Unmarshal(wellFormed(out), &answer); err != nil {
		return answer, fmt.Errorf("read qstat's answer: %w", err)
	}
	return answer, nil
}

func parseQstat(out []byte) ([]wire.Record, error) {
	answer, err := parseListing(out)
	if err != nil {
		return nil, err
	}
	var jobs []wire.Record
	index := map[string]int{}
	for _, queue := range answer.Queues {
		for _, e := range queue.Jobs {
			share, err := e.running(queue.Name)
			if err != nil {
				return nil, fmt.Errorf("read qstat's entry for job %s: %w", e.Number, err)
			}
			if i, seen := index[share.SchedulerID]; seen {
				jobs[i] = join(jobs[i], share)
				continue
			}
			index[share.SchedulerID] = len(jobs)
			jobs = append(jobs, share)
		}
	}
	for _, e := range answer.Waiting {
		// A range of an array's tasks is no job yet; each is listed when it starts.
		if job := e.record(); jobID.MatchString(job.SchedulerID) {
			job.InError = strings.Contains(e.State, "E")
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// wellFormed replaces what XML forbids and qstat passes on, so that one job's
// name cannot hide all jobs.
func wellFormed(out []byte) []byte {
	return bytes.Map(func(c rune) rune {
		if (c < ' ' && c != '\n' && c != '\t') || c == 0xFFFE || c == 0xFFFF {
			return '?'
		}
		return c
	}, out)
}

func (e entry) record() wire.Record {
	job := wire.Record{
		Scheduler: Name, SchedulerID: taskID(e.Number, e.Tasks), User: e.User, Name: e.Name,
		State: wire.Pending, Cores: e.Slots,
	}
	if strings.Contains(e.State, "R") { // a flag, like the job's own RESTARTED
		job.Attempt = 1
	}
	for _, request := range e.Requests {
		if request.Name == "h_rt" {
			job.TimeLimitS = seconds(request.Value)
		}
	}
	return job
}

func (e entry) running(instance string) (wire.Record, error) {
	job := e.record()
	queue, node, _ := strings.Cut(instance, "@")
	job.Partition, job.Nodes = queue, []string{node}
	switch {
	case strings.Contains(e.State, "d"): // it can stay so for ever if a node is down
		job.State = wire.Cancelled
	case strings.ContainsAny(e.State, "sST"):
		job.State = wire.Suspended
	default:
		job.State = wire.Running
	}
	var err error
	job.StartedAt, err = time.Parse("2006-01-02T15:04:05", e.Start)
	return job, err
}

// join adds another node's share. One suspended queue holds the whole job up.
func join(job, share wire.Record) wire.Record {
	if job.State == wire.Running {
		job.State = share.State
	}
	job.Cores += share.Cores
	if !slices.Contains(job.Nodes, share.Nodes[0]) {
		job.Nodes = append(job.Nodes, share.Nodes[0])
	}
	return job
}

// seconds reads a time as sge_types(5) has it: seconds, or hours:minutes:seconds
// with any of them left out. It is 0 for INFINITY, or as good as that.
func seconds(limit string) int64 {
	const year = 365 * 24 * 3600
	var total int64
	for part := range strings.SplitSeq(limit, ":") {
		n, _ := strconv.ParseInt(part, 10, 32) // an empty part is 0
		total = total*60 + n
	}
	if total > year {
		return 0
	}
	return total
}

// details are what only `qstat -j` says of a job.
type details struct {
	account string
	mailTo  *string
}

// parseDetails reads `qstat -xml -j` into found, by job number, as far as it can.
func parseDetails(out []byte, found map[string]details) {
	var answer struct {
		Jobs []struct {
			Number  string `xml:"JB_job_number"`
			Owner   string `xml:"JB_owner"`
			Account string `xml:"JB_account"`
			// The elements of these lists have several names.
			Mail struct {
				List []struct {
					User string `xml:"MR_user"`
					Host string `xml:"MR_host"`
				} `xml:",any"`
			} `xml:"JB_mail_list"`
			Env struct {
				List []struct {
					Name  string `xml:"VA_variable"`
					Value string `xml:"VA_value"`
				} `xml:",any"`
			} `xml:"JB_env_list"`
		} `xml:"djob_info>element"`
	}
	_ = xml.Unmarshal(wellFormed(out), &answer) // a job is listed with or without them
	for _, job := range answer.Jobs {
		var submitHost string
		for _, variable := range job.Env.List {
			if variable.Name == "__SGE_PREFIX__O_HOST" {
				submitHost = wire.ShortHost(variable.Value)
			}
		}
		var addresses []string
		for _, to := range job.Mail.List {
			// That is what qsub puts in where there is no -M.
			if to.User != job.Owner || wire.ShortHost(to.Host) != submitHost {
				addresses = append(addresses, strings.TrimSuffix(to.User+"@"+to.Host, "@"))
			}
		}
		found[job.Number] = details{job.Account, new(strings.Join(addresses, ","))}
	}
}
