package cli

import "github.com/spf13/cobra"

func launchCommands() []*cobra.Command {
	return []*cobra.Command{runCommand(), execCommand(), collectCommand()}
}
