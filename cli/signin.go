package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/server/auth"
)

func signInCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "signin",
		Short: "Print a link that signs a browser in as you",
		Args:  cobra.NoArgs,
		RunE: connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			if _, err := keepStdoutPrivate(); err != nil {
				return err
			}
			return printLink(cmd, c)
		}),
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

// keepStdoutPrivate comes before a secret is printed: a shell makes `> file` readable by all.
func keepStdoutPrivate() (changed bool, err error) {
	info, err := os.Stdout.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 == 0 {
		return false, err
	}
	if err := os.Stdout.Chmod(info.Mode().Perm() &^ 0o077); err != nil {
		return false, fmt.Errorf("others may read the file that a secret would go to, so make it under `umask 077`: %w", err)
	}
	return true, nil
}
