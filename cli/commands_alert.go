package cli

import "github.com/spf13/cobra"

func alertCommands() []*cobra.Command { return []*cobra.Command{newAlerts()} }
