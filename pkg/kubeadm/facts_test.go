package kubeadm

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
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
		network := parseNetwork(parseLines(addresses + "route=" + route))
		if got := fmt.Sprint(network.Defaults); got != want || len(network.Addresses) != 3 {
			t.Errorf("%s: the defaults are %s, want %s; the addresses are %v", route, got, want, network.Addresses)
		}
	}
}

func FuzzFacts(f *testing.F) {
	f.Add("now=1\nroute=4 default dev\naddress=eth0\nport=zz\nmark=e30=\nimage=a\nbackend=kubernetes-api,a\nhaproxy=c2VydmVy")
	f.Fuzz(func(t *testing.T, output string) {
		facts, err := parseFacts(parseLines(output))
		if err == nil && len(parseLines(output)["now"]) == 0 {
			t.Error("half an answer was taken for a whole one")
		}
		facts.APIVersion()
	})
}

func TestARemovalNeverCostsTheQuorum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var members Members
		for i := range rapid.IntRange(1, 7).Draw(t, "members") {
			members = append(members, Member{ID: fmt.Sprint(i), Name: fmt.Sprint(i), Healthy: rapid.Bool().Draw(t, "healthy"), Learner: i > 0 && rapid.Bool().Draw(t, "learner")})
		}
		gone := rapid.SampledFrom(members).Draw(t, "gone")
		before, after := 0, 0 // Healthy votes less dead ones.
		for _, m := range members {
			if vote := map[bool]int{true: 1, false: -1}[m.Healthy]; !m.Learner {
				if before += vote; m != gone {
					after += vote
				}
			}
		}
		if err := members.CheckRemoval(gone); (err == nil) != (before > 0 && after > 0) {
			t.Fatalf("%+v without %s: %v", members, gone, err)
		}
	})
}
