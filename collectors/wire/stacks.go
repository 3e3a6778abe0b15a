package wire

// Stack is one rank's stacks at one moment, or the reason that there are none.
type Stack struct {
	Rank    int32         `json:"rank"`
	Threads []ThreadStack `json:"threads,omitempty"`
	Missing string        `json:"missing,omitempty"`
}

// ThreadStack is the stack of one thread.
type ThreadStack struct {
	TID    int32        `json:"tid"`
	Frames []StackFrame `json:"frames"` // innermost first
}

// StackFrame is one function on a stack.
type StackFrame struct {
	Site
	Module string `json:"module,omitempty"`
}
