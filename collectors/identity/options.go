package identity

import (
	"fmt"
	"regexp"
)

// OptedOut reports whether the user has asked not to be watched.
func (e Env) OptedOut() bool {
	value := e["RANKWATCH_DISABLE"]
	return value != "" && value != "0"
}

// ParseProgress reads the pattern that finds a step's number in a line of
// output. It returns nil for an empty pattern.
func ParseProgress(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	progress, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("read the progress pattern: %w", err)
	}
	if progress.NumSubexp() != 1 {
		return nil, fmt.Errorf(`the progress pattern has %d groups, and needs one around the number, as in 'step (\d+)'`, progress.NumSubexp())
	}
	return progress, nil
}
