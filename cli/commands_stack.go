package cli

import "github.com/spf13/cobra"

func stackCommands() []*cobra.Command {
	return []*cobra.Command{stacksCommand(), attachCommand(), attachAgentCommand()}
}
