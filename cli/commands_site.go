package cli

import "github.com/spf13/cobra"

func siteCommands() []*cobra.Command {
	return []*cobra.Command{hookCommand(), pollCommand(), doctorCommand()}
}
