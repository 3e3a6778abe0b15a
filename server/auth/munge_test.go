package auth

import (
	"os"
	"testing"

	"github.com/rankwatch/rankwatch/internal/munge"
)

func TestMungeCredentialMustNameThisServer(t *testing.T) {
	s := newSite(t, Config{
		PublicURL: "https://hpc.example.org/rankwatch", MungeURLs: []string{"https://balancer/"}, Fingerprint: "sha256//ours",
		DirectURLs: []string{"https://head:8080", "https://127.0.0.1:8080"},
	})
	for audience, ours := range map[string]bool{
		"sha256//ours": true, "https://HPC.example.org:443/rankwatch": true, "https://balancer": true,
		"https://head:8080": true, "https://head:8080/rankwatch": true,
		"sha256//theirs": false, "https://hpc.example.org/node/login1/8080": false, "https://hpc.example.org": false,
		"https://head:8081": false, "http://head:8080": false, "https://head.example.com:8080": false, "https://127.0.0.1:8080": false,
	} {
		if got := s.isAudience(munge.Claim{Audience: audience, Host: "a-login-node"}); got != ours {
			t.Errorf("a credential for %s: taken is %v", audience, got)
		}
	}
	if host, _ := os.Hostname(); !s.isAudience(munge.Claim{Audience: "https://127.0.0.1:8080", Host: host}) {
		t.Error("one for this host's own loopback is refused")
	}
}

func TestPersonalServerLetsOnlyItsOwnerIn(t *testing.T) {
	const root, service, ann = 0, 998, 1000
	bob := munge.Claim{User: "bob", UID: 1001}
	for _, c := range []struct {
		server int
		users  []string
		claim  munge.Claim
		want   bool
	}{
		{ann, nil, munge.Claim{User: "ann", UID: ann}, true},
		{ann, nil, bob, false},
		{ann, nil, munge.Claim{User: "root"}, false},
		{ann, []string{"bob"}, bob, true},
		{ann, []string{"all"}, bob, true},
		{root, nil, bob, true},
		{service, nil, bob, true},
		{service, []string{"carol"}, bob, false},
	} {
		if got := (Config{MungeUsers: c.users}).admits(c.claim, c.server); got != c.want {
			t.Errorf("uid %d's server, told %q, lets %s in: %v", c.server, c.users, c.claim.User, got)
		}
	}
}
