package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// HealthChange is a moment at which a launch's verdict changed.
type HealthChange struct {
	At       time.Time `json:"at"`
	Health   Health    `json:"health"`
	Kind     Kind      `json:"kind"`
	Culprits string    `json:"culprits"`
	Summary  string    `json:"summary"`
}

// HistoryPage is a page of changes of verdict.
type HistoryPage struct {
	Changes []HealthChange `json:"changes"`
	More
}

// Timeline is a page of moments of a launch.
type Timeline struct {
	Moments []TimelineMoment `json:"moments"`
	More
}

// TimelineMoment is the state of every rank at one time.
type TimelineMoment struct {
	At     time.Time              `json:"at"`
	Health Health                 `json:"health" doc:"As a replay judges it. History holds no proofs."`
	States map[string]rankset.Set `json:"states"`
}

// Profile says where a launch's time went.
type Profile struct {
	Groups []ProfileGroup `json:"groups" doc:"The smallest first."`
}

// ProfileGroup is ranks that spend their time alike.
type ProfileGroup struct {
	Ranks      rankset.Set    `json:"ranks"`
	Heartbeats int            `json:"heartbeats" doc:"How many were counted."`
	Places     []ProfilePlace `json:"places" doc:"The largest share first."`
}

// ProfilePlace is a call at a site, and its share of a group's heartbeats.
type ProfilePlace struct {
	Call  string    `json:"call" doc:"An MPI call, or words such as outside MPI."`
	Site  wire.Site `json:"site,omitzero" required:"false"`
	Share float64   `json:"share" doc:"From 0 to 1."`
}

// Heartbeats are one rank's, oldest first.
type Heartbeats struct {
	Heartbeats []TimedHeartbeat `json:"heartbeats"`
}

// TimedHeartbeat is a heartbeat and when it was taken.
type TimedHeartbeat struct {
	At time.Time `json:"at"`
	Heartbeat
}
