package events

import (
	"testing"

	"github.com/rankwatch/rankwatch/api"
)

func TestFilter(t *testing.T) {
	e := Event{Severity: Critical, Job: Job{User: "ann", Cluster: "big", Partition: "gpu", Size: 64}, Incident: &Incident{Kind: api.Deadlock, Proved: true}}
	for passes, filters := range map[bool][]Filter{
		true: {
			{}, {Proved: new(true)}, {Kinds: []api.Kind{api.Livelock, api.Deadlock}}, {MinSize: 64, MaxSize: 64},
			{ExcludeUsers: []string{"bob"}, ExcludeClusters: []string{"small"}, ExcludePartitions: []string{"debug"}, ExcludeKinds: []api.Kind{api.Silence}},
		},
		false: {
			{Proved: new(false)}, {Kinds: []api.Kind{api.Livelock}}, {MinSize: 65}, {MaxSize: 63}, {ExcludeKinds: []api.Kind{api.Deadlock}},
			{Users: []string{"ann"}, ExcludeUsers: []string{"ann"}}, {ExcludeClusters: []string{"big"}}, {ExcludePartitions: []string{"gpu"}},
		},
	} {
		for _, f := range filters {
			if f.Passes(e) != passes {
				t.Errorf("%+v: passes is not %t", f, passes)
			}
		}
	}
}
