package cli

import "github.com/spf13/cobra"

func siteCommands() []*cobra.Command { return nil }
