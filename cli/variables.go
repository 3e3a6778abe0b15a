package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

const variablePrefix = "RANKWATCH_"

func variableName(words string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer("-", "_", " ", "_").Replace(words))
}

// variablesOf lists the variables that stand in for a flag, the first winning:
// RANKWATCH_STATUS_JSON for one command, then RANKWATCH_JSON for all.
func variablesOf(cmd *cobra.Command, flag *pflag.Flag) []string {
	words := strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
	specific := variableName(words + " " + flag.Name)
	// These mean something to the probe, and are set inside every watched job.
	taken := []string{"bin", "dir", "disable", "key", "launch", "output"}
	if slices.Contains(taken, flag.Name) && cmd.Name() != "run" {
		return []string{specific}
	}
	return []string{specific, variableName(flag.Name)}
}

// ownFlags visits a command's flags, less the global ones and cobra's.
func ownFlags(cmd *cobra.Command, visit func(*pflag.Flag)) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		global := cmd.Root().PersistentFlags().Lookup(flag.Name) == flag
		if !global && flag.Annotations[cobra.FlagSetByCobraAnnotation] == nil {
			visit(flag)
		}
	})
}

// describeVariables adds each flag's variable to the help of a command and those below it.
func describeVariables(cmd *cobra.Command) {
	ownFlags(cmd, func(flag *pflag.Flag) {
		names := variablesOf(cmd, flag)
		flag.Usage += " [" + names[len(names)-1] + "]"
	})
	for _, sub := range cmd.Commands() {
		describeVariables(sub)
	}
}

// readVariables fills the flags that were not given from their variables.
func readVariables(cmd *cobra.Command) (err error) {
	ownFlags(cmd, func(flag *pflag.Flag) {
		for _, name := range variablesOf(cmd, flag) {
			value := os.Getenv(name)
			if value == "" || flag.Changed || err != nil {
				continue
			}
			if err = cmd.Flags().Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return err
}

// addGlobalFlags adds the flags that say which server to talk to, and as whom.
func addGlobalFlags(root *cobra.Command) {
	add := func(name, usage string) { root.PersistentFlags().String(name, "", usage+" ["+variableName(name)+"]") }
	add("config", "read this config `file`, not the site's and the user's")
	add("server", "the server's `URL`")
	add("token-file", "a `file` that holds the token, in place of "+endpoint.TokenVariable)
	add("ca-file", "a `file` of certificates to trust, such as the site's CA")
	add("fingerprint", "trust only the certificate with this `hash`, which the server prints")
	add("cluster", "the cluster's `name`, where one server has several")
}

type environKey struct{}

// keepEnviron gives the command's context what environ returns.
func keepEnviron(cmd *cobra.Command) (err error) {
	entries := os.Environ()
	unset := func(name string) {
		entries = slices.DeleteFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	cmd.Root().PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || err != nil {
			return
		}
		name, value := variableName(flag.Name), flag.Value.String()
		if kind, _ := pflag.UnquoteUsage(flag); kind == "file" && value != "" {
			if value, err = filepath.Abs(value); err != nil {
				err = fmt.Errorf("--%s: %w", flag.Name, err)
			}
		}
		if flag.Name == "token-file" {
			unset(endpoint.TokenVariable) // it would win over the file
		}
		unset(name)
		entries = append(entries, name+"="+value)
	})
	cmd.SetContext(context.WithValue(cmd.Context(), environKey{}, entries))
	return err
}

// environ is this process's environment with each global flag in the place of its
// variable. Settings are read from it, and a job that must inherit them is given it.
func environ(ctx context.Context) []string { return ctx.Value(environKey{}).([]string) }

// variables is environ by name.
func variables(ctx context.Context) identity.Env { return identity.Parse(environ(ctx)) }
