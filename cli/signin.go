package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/server/auth"
)

func signInCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "signin",
		Short: "Print a link that signs a browser in as you",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			if _, err := keepStdoutPrivate(); err != nil {
				return err
			}
			return printLink(cmd, c)
		},
	}
}

func printLink(cmd *cobra.Command, c *client.Client) error {
	link, err := c.SignInLink(cmd.Context())
	if err != nil {
		return err
	}
	cmd.PrintErrln("The link " + linkTerms() + ".")
	_, err = fmt.Fprintln(cmd.OutOrStdout(), link)
	return err
}

func linkTerms() string {
	return fmt.Sprintf("works once, within %.0f minutes", auth.LinkLife.Minutes())
}
