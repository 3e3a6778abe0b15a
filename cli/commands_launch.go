package cli

import "github.com/spf13/cobra"

func launchCommands() []*cobra.Command { return nil }
