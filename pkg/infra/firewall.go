package infra

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
)

// rules returns what the file lets in. The cluster's own traffic needs no rule, since a firewall does not see the private network.
func (s *Survey) rules() []hetzner.Rule {
	rules := []hetzner.Rule{s.sshRule(), {Protocol: "icmp", Sources: hetzner.Anywhere()}}
	if isNodeLocal(s.File) && s.File.Hetzner.HasPublicAPI() {
		rules = append(rules, newRule("tcp", "6443", nil)) // With no load balancer, kubectl talks to a control plane itself.
	}
	for _, open := range s.File.Hetzner.OpenPorts {
		rules = append(rules, without([]hetzner.Rule{newRule(string(open.Protocol), open.Port, open.From)}, rules)...)
	}
	return rules
}

func (s *Survey) sshRule() hetzner.Rule {
	return newRule("tcp", strconv.Itoa(cmp.Or(s.File.SSH.Port, 22)), s.File.Hetzner.AllowSSHFrom)
}

func newRule(protocol, port string, sources []string) hetzner.Rule {
	if len(sources) == 0 {
		sources = hetzner.Anywhere()
	}
	return hetzner.Rule{Protocol: protocol, Port: port, Sources: slices.Compact(slices.Sorted(slices.Values(sources)))}
}

// ChangesSSHAccess reports whether the firewall may keep the user out until this run has changed it.
func (s *Survey) ChangesSSHAccess() bool {
	return s.Firewall != nil && len(without([]hetzner.Rule{s.sshRule()}, s.Firewall.Rules)) > 0
}

// without returns the rules that are not among the others.
func without(rules, others []hetzner.Rule) []hetzner.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule hetzner.Rule) bool {
		return slices.ContainsFunc(others, func(other hetzner.Rule) bool { return other.String() == rule.String() })
	})
}

func describeRules(rules []hetzner.Rule) string {
	var texts []string
	for _, rule := range rules {
		texts = append(texts, rule.String())
	}
	return strings.Join(texts, ", ")
}
