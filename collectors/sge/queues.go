package sge

import (
	"context"
	"regexp"
	"strings"

	"github.com/rankwatch/rankwatch/internal/command"
)

// Queue is a cluster queue.
type Queue struct {
	Name    string
	Starter string // the path of its starter_method, or ""
}

// starterPath leaves out arguments, and the settings of single hosts.
var starterPath = regexp.MustCompile(`(?m)^starter_method[\s\\]+(/[^\s,]+)`)

// Queues lists the cell's queues.
func (c *Client) Queues(ctx context.Context) ([]Queue, error) {
	names, err := command.Output(ctx, c.env, "qconf", "-sql")
	if err != nil {
		return nil, err
	}
	var queues []Queue
	for name := range strings.FieldsSeq(string(names)) {
		config, err := command.Output(ctx, c.env, "qconf", "-sq", name)
		if err != nil {
			return nil, err
		}
		queue := Queue{Name: name}
		if match := starterPath.FindSubmatch(config); match != nil {
			queue.Starter = string(match[1])
		}
		queues = append(queues, queue)
	}
	return queues, nil
}
