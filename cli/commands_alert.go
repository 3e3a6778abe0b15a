package cli

import "github.com/spf13/cobra"

func alertCommands() []*cobra.Command { return nil }
