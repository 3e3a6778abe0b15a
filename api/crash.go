package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Cause is how a rank died.
type Cause string

// The causes.
const (
	BySignal    Cause = "signal"
	ByAbort     Cause = "mpi_abort"
	ByMPIError  Cause = "mpi_error"
	ByExit      Cause = "exit"
	ByException Cause = "exception"
	ByMemory    Cause = "out_of_memory"
	ByUnknown   Cause = "unknown"
)

// PostMortem is how the first of a crashed launch's culprits died. What is not known is left out.
type PostMortem struct {
	Cause     Cause      `json:"cause" enum:"signal,mpi_abort,mpi_error,exit,exception,out_of_memory,unknown"`
	At        *time.Time `json:"at,omitempty"`
	Signal    string     `json:"signal,omitempty" doc:"Its name, such as SIGSEGV."`
	Code      *int32     `json:"code,omitempty" doc:"That of MPI_Abort, or the exit status."`
	Exception string     `json:"exception,omitempty" doc:"Its type."`
	Site      wire.Site  `json:"site,omitzero" required:"false"`

	LastCall     string    `json:"last_call,omitempty" doc:"Its last call to MPI or torch.distributed."`
	LastCallSite wire.Site `json:"last_call_site,omitzero" required:"false"`
	InLastCall   bool      `json:"in_last_call,omitempty" doc:"That call had not returned."`

	Stack []wire.Site `json:"stack,omitempty" doc:"From the backtrace that it printed, innermost first."`

	MemoryMiB uint32         `json:"memory_mib,omitempty" doc:"What it held when last sampled."`
	LimitMiB  uint32         `json:"limit_mib,omitempty" doc:"Of its cgroup, which other ranks may share."`
	Memory    []MemorySample `json:"memory,omitempty" doc:"Over the launch, for a rank that was killed."`

	Victims    rankset.Set `json:"victims" doc:"The ranks that were ended as a result."`
	Unseen     rankset.Set `json:"unseen,omitzero" required:"false" doc:"Ranks whose end was not seen, and which may have died first."`
	OrderKnown bool        `json:"order_known" doc:"If false, the culprits are only the candidates for the first to die."`
}

// MemorySample is what a rank held at one time.
type MemorySample struct {
	At  time.Time `json:"at"`
	MiB uint32    `json:"mib"`
}

// Ending is how a launch ended that did not crash, and was not held up.
type Ending string

// The endings.
const (
	Finished   Ending = "finished"
	Unfinished Ending = "failed"    // a rank's status was not 0
	CutShort   Ending = "cut_short" // from outside, or unseen
)
