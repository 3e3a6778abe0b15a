package wire

import (
	"cmp"
	"net/netip"
	"strings"
)

// ShortHost is the name under which a node is stored, so that its short and full
// names are one node.
func ShortHost(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	short, _, _ := strings.Cut(host, ".")
	return cmp.Or(short, host)
}
