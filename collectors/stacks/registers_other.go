//go:build !amd64 && !arm64

package stacks

import (
	"errors"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

func readRegisters(int, bool) (unwind.Registers, error) {
	return unwind.Registers{}, errors.New("stacks are read only on x86-64 and arm64")
}
