package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/configfile"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/munge"
)

// Under pyxis, Slurm runs the TaskProlog inside the container, and fails the task
// if it cannot. An image need not have a shell, so there the prolog's path holds
// rankwatch itself, which is static, and the script lies beside it for its settings.

// scriptSuffix is added to the prolog's path for the script's place in a container.
const scriptSuffix = ".rankwatch"

// Mounts returns, as an fstab for enroot, what each container needs for the Slurm
// hook that is installed at prolog, and has these settings.
func Mounts(prolog string, settings Settings) string {
	defaults := identity.Parse(append(settings.Defaults, settings.Endpoint...))
	var fstab strings.Builder
	mount := func(source, target, options string) {
		escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, `\`, `\134`).Replace
		fmt.Fprintf(&fstab, "%s %s none x-create=auto,bind,ro,nosuid,nodev,private%s 0 -1\n", escape(source), escape(target), options)
	}
	const optional = ",nofail,silent"
	fstab.WriteString("# Made by `rankwatch hook enroot`.\n")
	mount(settings.Binary, prolog, "")
	mount(prolog, prolog+scriptSuffix, "")
	mount(settings.Binary, settings.Binary, "")
	for _, path := range []string{
		settings.ProbeFolder(), filepath.Dir(munge.Socket(defaults[munge.SocketVariable])),
		defaults[endpoint.CAFileVariable], configfile.SiteFile(defaults[configfile.Variable]),
	} {
		if path != "" {
			mount(path, path, optional)
		}
	}
	// An image need not trust whom the host does. Go reads each file of this folder.
	for _, bundle := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if _, err := os.Stat(bundle); err == nil {
			mount(bundle, "/etc/pki/tls/certs/rankwatch-host.pem", optional)
			break
		}
	}
	return fstab.String()
}

// StandsInForProlog reports whether a program of this name is the prolog of a container.
func StandsInForProlog(program string) bool {
	_, err := os.Stat(program + scriptSuffix)
	return err == nil && filepath.IsAbs(program)
}

// RunAsProlog does what the script would, and returns the exit status. As there,
// only the site's own prolog can fail the task.
func RunAsProlog(program string, out io.Writer) int {
	settings, err := ReadSettings(program + scriptSuffix)
	if err != nil {
		return 0
	}
	var earlier bytes.Buffer
	if settings.Chain != "" {
		chain := exec.Command(settings.Chain)
		chain.Stdout, chain.Stderr = io.MultiWriter(out, &earlier), os.Stderr
		if failure, failed := errors.AsType[*exec.ExitError](chain.Run()); failed {
			return max(failure.ExitCode(), 1)
		}
		fmt.Fprintln(out)
	}
	task := identity.Parse(os.Environ())
	library := filepath.Join(settings.ProbeFolder(), probe.FileName())
	locate := func(identity.Env) (launch.Paths, error) {
		_, err := os.Stat(library)
		return launch.Paths{Binary: settings.Binary, Library: library}, err
	}
	lines, _ := exports(task, settings.Defaults, earlier.String(), locate) // none, after an error
	fmt.Fprint(out, lines)
	return 0
}

// ProbeFolder is where a hook's jobs get the probe from.
func (s Settings) ProbeFolder() string {
	return cmp.Or(identity.Parse(s.Defaults)[launch.VarProbeDir], InstalledFolder(s.Binary))
}
