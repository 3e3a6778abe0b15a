package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

func alertsCommand() *cobra.Command {
	var asJSON bool
	filters := map[string]string{
		"after":     "start after this event id; 0 for all that are kept (default: from now)",
		"user":      "only these users' jobs, with commas between",
		"partition": "only jobs in these partitions",
		"severity":  "only events of at least this severity: info, warning or critical",
	}
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "Follow incidents and jobs as they happen",
		Long:  "Follow the feed, one line an event. If the connection is lost, it resumes and misses nothing.",
		Example: `  rankwatch alerts --severity warning
  rankwatch alerts --json | my-bot`,
		Args: cobra.NoArgs,
		RunE: connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			query := url.Values{}
			for name := range filters {
				if value := cmd.Flag(name).Value.String(); value != "" {
					query.Set(name, value)
				}
			}
			// Only when asked for: the config file's cluster says where this host's jobs run.
			if cmd.Flag("cluster").Changed {
				query.Set("cluster", c.Endpoint.Cluster)
			}
			return c.Follow(cmd.Context(), query,
				func(event client.Event) error { return printEvent(cmd.OutOrStdout(), event, asJSON) },
				func(err error) { cmd.PrintErrf("rankwatch: %v; trying again\n", err) })
		}),
	}
	for name, usage := range filters {
		cmd.Flags().String(name, "", usage)
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each event as one line of JSON")
	cmd.AddCommand(alertsTestCommand())
	return cmd
}

func printEvent(w io.Writer, event client.Event, asJSON bool) (err error) {
	if asJSON {
		_, err = fmt.Fprintf(w, "%s\n", bytes.TrimSpace(event.JSON))
	} else {
		_, err = fmt.Fprintf(w, "%s  %-8s  %s\n", event.At.Local().Format(time.DateTime), event.Severity, terminal.Line(event.Text+" "+event.URL))
	}
	return err
}

func alertsTestCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "test ROUTE",
		Short: "Have the server send a test message to a chat or email route",
		Args:  cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.Do(cmd.Context(), http.MethodPost, "/chat/test", api.ChatTest{Route: args[0], To: to}, nil); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "The route %s took the test message.\n", terminal.Line(args[0]))
			return err
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "for an email route: the `user` or address that gets it")
	return cmd
}
