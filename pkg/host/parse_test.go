package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

func TestDefaultRoutesOfEveryShape(t *testing.T) {
	const addresses = "address=eth0 192.0.2.1/24\naddress=eth0 2001:db8::1/64\naddress=cni0 10.244.0.1/24\naddress=ppp0 198.51.100.1\n"
	for route, want := range map[string]string{
		"4 default via 192.0.2.254 dev eth0 proto dhcp src 192.0.2.7 metric 100":           "[192.0.2.7]",
		"4 default dev ppp0 scope link":                                                    "[198.51.100.1]",
		`4 default proto static \	nexthop via 192.0.2.9 dev eth0 weight 1 \	nexthop dev x`: "[192.0.2.1]",
		"6 default via fe80::1 dev eth0 metric 1024":                                       "[2001:db8::1]",
		"4 192.0.2.0/24 dev eth0":                                                          "[]",
	} {
		network := parseNetwork(script.Parse(addresses + "route=" + route))
		if got := fmt.Sprint(network.Defaults); got != want || len(network.Addresses) != 3 {
			t.Errorf("%s: the defaults are %s, want %s; the addresses are %v", route, got, want, network.Addresses)
		}
	}
}

// FuzzFacts shows that no answer crashes the parser, and that an answer means the same with any line ending.
func FuzzFacts(f *testing.F) {
	f.Add("now=1\nroute=4 default dev\naddress=eth0\nport=zz\nmark=e30=\nimage=a\nbackend=kubernetes-api,a\nhaproxy=c2VydmVy")
	f.Fuzz(func(t *testing.T, output string) {
		describe := func(output string) string {
			facts, err := parseFacts(script.Parse(output))
			facts.ClockSkew = 0
			facts.ControlPlane.ServingCert = nil
			return fmt.Sprint(facts, facts.ControlPlane.Version(), err)
		}
		plain, windows := describe(output), describe(strings.ReplaceAll(output, "\n", "\r\n"))
		if plain != windows {
			t.Errorf("with LF: %s\nwith CRLF: %s", plain, windows)
		}
	})
}
