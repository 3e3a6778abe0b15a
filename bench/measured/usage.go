package measured

import (
	"fmt"
	"os"

	"github.com/prometheus/procfs"
)

// Cost is what a part has used.
type Cost struct {
	CPUSeconds  float64 // since it started
	MemoryMB    float64 // proportional set size, so shared pages count once
	Descriptors int
}

// Usage is the cost of each part of a benchmark.
type Usage struct{ Server, Postgres, Generator Cost }

// ticksPerSecond is the unit of times in /proc on every Linux.
const ticksPerSecond = 100

// Usage reads /proc. All that descends from the server counts as Postgres.
func (s *Server) Usage() (Usage, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return Usage{}, fmt.Errorf("list processes: %w", err)
	}
	stats := map[int]procfs.ProcStat{}
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil {
			stats[p.PID] = stat
		}
	}
	var u Usage
	serverPID := s.cmd.Process.Pid
	if _, alive := stats[serverPID]; !alive || stats[serverPID].State == "Z" {
		return u, fmt.Errorf("the server, process %d, has ended", serverPID)
	}
	for _, p := range processes {
		switch stat := stats[p.PID]; {
		case p.PID == os.Getpid():
			u.Generator.add(p, stat)
		case p.PID == serverPID:
			u.Server.add(p, stat)
		case stat.PPID == serverPID || stats[stat.PPID].PPID == serverPID:
			u.Postgres.add(p, stat)
			u.Postgres.CPUSeconds += float64(stat.CUTime+stat.CSTime) / ticksPerSecond // of workers that have gone
		}
	}
	return u, nil
}

// add takes a process that ends meanwhile as using no memory.
func (c *Cost) add(p procfs.Proc, stat procfs.ProcStat) {
	c.CPUSeconds += stat.CPUTime()
	if memory, err := p.ProcSMapsRollup(); err == nil {
		c.MemoryMB += float64(memory.Pss) / 1e6
	} else {
		c.MemoryMB += float64(stat.ResidentMemory()) / 1e6 // an upper bound
	}
	descriptors, _ := p.FileDescriptorsLen()
	c.Descriptors += descriptors
}
