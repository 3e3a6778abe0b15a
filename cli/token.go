package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/auth"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke tokens",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	var request api.TokenRequest
	var expires string
	var link bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print it this once",
		Long:  "Make a token, and print it this once. A file that it is printed to is first made private.",
		Example: `  rankwatch token create laptop --user alice --expires 30d
  rankwatch token create slurmctld --role scheduler > /etc/rankwatch/scheduler-token`,
		Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			request.Name, request.Forever = args[0], expires == "never"
			if expires != "" && !request.Forever {
				life, err := units.ParseDuration(expires)
				if err != nil {
					return fmt.Errorf("--expires: %w", err)
				}
				// Rounded up, because 0 asks for the default.
				request.ExpiresInS = int64((life + time.Second - 1) / time.Second)
			}
			return createToken(cmd, c, request, link)
		}),
	}
	cmd.Flags().StringVar((*string)(&request.Role), "role", string(auth.RoleUser), "the `role`: admin, viewer, scheduler, metrics or user")
	cmd.Flags().StringVar(&request.User, "user", "", "the `user` it belongs to, if not you")
	cmd.Flags().StringVar(&expires, "expires", "", "end it after this `long`, such as 12h, or never (default: 90d; never for scheduler and metrics)")
	cmd.Flags().BoolVar(&link, "link", false, "print, in its place, a link that signs one browser in with it")
	return cmd
}

func createToken(cmd *cobra.Command, c *client.Client, request api.TokenRequest, link bool) error {
	if changed, err := keepStdoutPrivate(); err != nil {
		return err
	} else if changed {
		cmd.PrintErrln("Only its owner can now read the file. If a service needs it, chown it to that service's user.")
	}
	token, err := c.CreateToken(cmd.Context(), request)
	if refusal, refused := errors.AsType[*client.Error](err); refused && refusal.Status == http.StatusForbidden {
		return fmt.Errorf("%w; an admin names their token with --token-file, such as admin-token in the server's data folder", err)
	} else if err != nil {
		return err
	}
	cmd.PrintErrf("Made token %d with the role %s. It expires: %s. It cannot be shown again.\n", token.ID, token.Role, when(token.ExpiresAt))
	if link {
		c.Endpoint.Token = token.Secret
		return printLink(cmd, c)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Secret)
	return err
}

func when(at *time.Time) string {
	if at == nil {
		return "never"
	}
	return at.Local().Format("2006-01-02 15:04")
}

func tokenListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List your tokens, or as an admin all of them",
		Args:  cobra.NoArgs,
		RunE: connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return terminal.JSON(cmd.OutOrStdout(), api.TokenPage{Tokens: tokens})
			}
			rows := [][]string{{"ID", "NAME", "ROLE", "USER", "MADE BY", "EXPIRES", "LAST USED"}}
			for _, t := range tokens {
				rows = append(rows, []string{strconv.FormatInt(t.ID, 10), t.Name, string(t.Role), t.User, t.CreatedBy, when(t.ExpiresAt), when(t.LastUsedAt)})
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), terminal.Table(rows, nil))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "End a token and those that it made, and sign their browsers out",
		Args:  cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			id, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return fmt.Errorf("revoke a token: give its number, which `rankwatch token list` shows: %w", strconv.ErrSyntax)
			}
			return c.RevokeToken(cmd.Context(), id)
		}),
	}
}
