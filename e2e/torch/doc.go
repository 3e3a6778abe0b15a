// Package torch tests real PyTorch jobs on Gloo. `make test-torch` installs what it needs.
package torch
