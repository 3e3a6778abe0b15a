package wire

// Costs is what a rank's time has gone on since its collector began to count, in percent.
// Each share is 0 while it is too small to tell from noise.
type Costs struct {
	Seconds uint32 // that have been counted; 0 if none has
	CPU     uint16 // of one core, with the processes below it
	// Crowded is waiting for a core that the job's own threads want too, and Displaced for any other.
	Crowded, Displaced uint8
	Swapping, Files    uint8
	// Threads were busy on so many Cores when it was last crowded.
	Threads, Cores uint16
	// SharedMiB is the part of its resident memory that other processes may have too.
	SharedMiB uint32
}

// Machine is what a node gives a launch. What is not known is zero.
type Machine struct {
	// MemoryMiB is the job's limit on the node if Limited is set, and otherwise all that the node has.
	MemoryMiB   int32 `json:"memory_mib,omitempty"`
	Limited     bool  `json:"limited,omitempty"`
	CoreThreads int16 `json:"core_threads,omitempty"` // hardware threads in a core
	GPU         bool  `json:"gpu,omitempty"`          // it has been given one
}
