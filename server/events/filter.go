package events

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/api"
)

// Filter picks events. An empty field lets all pass.
type Filter struct {
	Users      []string `yaml:"users"`
	Clusters   []string `yaml:"clusters"`
	Partitions []string `yaml:"partitions"`
	Severity   Severity `yaml:"severity"` // the least that passes
	// These two let only events about an incident pass.
	Kinds  []api.Kind `yaml:"kinds"`
	Proved *bool      `yaml:"proved"`
	// The sizes are in ranks.
	MinSize int `yaml:"min_size"`
	MaxSize int `yaml:"max_size"`

	ExcludeUsers      []string   `yaml:"exclude_users"`
	ExcludeClusters   []string   `yaml:"exclude_clusters"`
	ExcludePartitions []string   `yaml:"exclude_partitions"`
	ExcludeKinds      []api.Kind `yaml:"exclude_kinds"`
}

// Validate refuses a severity, kind or size that does not exist.
func (f Filter) Validate() error {
	for _, kind := range slices.Concat(f.Kinds, f.ExcludeKinds) {
		if !slices.Contains(api.Troubles(), kind) {
			return fmt.Errorf("kind %q is not one of %s", kind, api.Troubles())
		}
	}
	switch {
	case f.Severity != "" && f.Severity.level() < 0:
		return fmt.Errorf("severity %q is not one of info, warning and critical", f.Severity)
	case min(f.MinSize, f.MaxSize) < 0:
		return errors.New("min_size and max_size count ranks, and cannot be negative")
	case f.MaxSize > 0 && f.MaxSize < f.MinSize:
		return fmt.Errorf("no job has at least %d ranks (min_size) and at most %d (max_size)", f.MinSize, f.MaxSize)
	}
	return nil
}

// Passes reports whether the filter lets the event through.
func (f Filter) Passes(e Event) bool {
	var kind api.Kind
	if e.Incident != nil {
		kind = e.Incident.Kind
	}
	return chosen(e.Job.User, f.Users, f.ExcludeUsers) && chosen(e.Job.Cluster, f.Clusters, f.ExcludeClusters) &&
		chosen(e.Job.Partition, f.Partitions, f.ExcludePartitions) && chosen(kind, f.Kinds, f.ExcludeKinds) &&
		(f.Proved == nil || e.Incident != nil && e.Incident.Proved == *f.Proved) &&
		e.Job.Size >= f.MinSize && (f.MaxSize == 0 || e.Job.Size <= f.MaxSize) && e.Severity.level() >= f.Severity.level()
}

func chosen[T comparable](value T, included, excluded []T) bool {
	return (len(included) == 0 || slices.Contains(included, value)) && !slices.Contains(excluded, value)
}
