package hetzner

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ownRule is the description of the rules that we have set. One that was made by hand stays.
const ownRule = "set by kubectl machines"

// Firewall filters the public interface of servers.
type Firewall struct {
	Resource
	// Rules are those that we have set.
	Rules []Rule
	// Servers has the ID of each that it protects, directly or by a label selector.
	Servers []int64
}

// Rule lets traffic in.
type Rule struct {
	// Port is empty for ICMP.
	Protocol, Port string
	// Sources are CIDRs, sorted.
	Sources []string
}

// Service is the protocol and the port.
func (r Rule) Service() string { return strings.TrimPrefix(r.Port+"/"+r.Protocol, "/") }

func (r Rule) String() string {
	if slices.Equal(r.Sources, Anywhere()) {
		return r.Service() + " from anywhere"
	}
	return r.Service() + " from " + strings.Join(r.Sources, " and ")
}

// Anywhere returns the sources that stand for the whole internet.
func Anywhere() []string { return []string{"0.0.0.0/0", "::/0"} }

func newFirewall(f *hcloud.Firewall) *Firewall {
	firewall := &Firewall{Resource: Resource{Kind: KindFirewall, ID: f.ID, Name: f.Name, Labels: f.Labels}}
	for _, rule := range f.Rules {
		if !isOwn(rule) {
			continue
		}
		own := Rule{Protocol: string(rule.Protocol), Port: ptr.Deref(rule.Port, "")}
		for _, source := range rule.SourceIPs {
			own.Sources = append(own.Sources, prefixOf(&source).String())
		}
		slices.Sort(own.Sources)
		firewall.Rules = append(firewall.Rules, own)
	}
	for _, applied := range f.AppliedTo {
		for _, resource := range append(applied.AppliedToResources, applied) {
			if resource.Server != nil {
				firewall.Servers = append(firewall.Servers, resource.Server.ID)
			}
		}
	}
	return firewall
}

func isOwn(rule hcloud.FirewallRule) bool { return ptr.Deref(rule.Description, "") == ownRule }

func rulesFor(rules []Rule) (theirs []hcloud.FirewallRule) {
	for _, rule := range rules {
		converted := hcloud.FirewallRule{
			Direction:   hcloud.FirewallRuleDirectionIn,
			Protocol:    hcloud.FirewallRuleProtocol(rule.Protocol),
			Description: new(ownRule),
		}
		if rule.Port != "" {
			converted.Port = &rule.Port
		}
		for _, source := range rule.Sources {
			converted.SourceIPs = append(converted.SourceIPs, *ipNetOf(netip.MustParsePrefix(source)))
		}
		theirs = append(theirs, converted)
	}
	return theirs
}

// CreateFirewall makes a firewall, and returns its ID.
func (p *Project) CreateFirewall(ctx context.Context, wanted Resource, rules []Rule) (int64, error) {
	options := hcloud.FirewallCreateOpts{Name: wanted.Name, Labels: wanted.Labels, Rules: rulesFor(rules)}
	id, actions, err := p.create(ctx, wanted, func(ctx context.Context) (int64, Actions, error) {
		result, _, err := p.writer.Firewall.Create(ctx, options)
		if err != nil {
			return 0, nil, err
		}
		return result.Firewall.ID, result.Actions, nil
	})
	if err != nil {
		return 0, err
	}
	return id, p.Await(ctx, "create "+wanted.String(), actions)
}

// SetRules replaces our rules, and keeps all others.
func (p *Project) SetRules(ctx context.Context, firewall Resource, rules []Rule) error {
	return p.change(ctx, "set the rules of "+firewall.String(), func(ctx context.Context) (Actions, error) {
		live, err := p.readFirewall(ctx, firewall)
		if err != nil {
			return nil, err
		}
		all := append(slices.DeleteFunc(live.Rules, isOwn), rulesFor(rules)...)
		return several(p.writer.Firewall.SetRules(ctx, live, hcloud.FirewallSetRulesOpts{Rules: all}))
	})
}

func (p *Project) readFirewall(ctx context.Context, firewall Resource) (*hcloud.Firewall, error) {
	live, _, err := p.client.Firewall.GetByID(ctx, firewall.ID)
	if live == nil && err == nil {
		err = hcloud.Error{Code: hcloud.ErrorCodeNotFound, Message: "it has been deleted"}
	}
	return live, err
}

// ApplyFirewall puts a server behind a firewall.
func (p *Project) ApplyFirewall(ctx context.Context, firewall int64, server Resource) error {
	resources := []hcloud.FirewallResource{{Type: hcloud.FirewallResourceTypeServer, Server: &hcloud.FirewallResourceServer{ID: server.ID}}}
	return p.change(ctx, "apply the firewall to "+server.String(), func(ctx context.Context) (Actions, error) {
		return several(p.writer.Firewall.ApplyResources(ctx, &hcloud.Firewall{ID: firewall}, resources))
	}, hcloud.ErrorCodeFirewallAlreadyApplied)
}

// DeleteFirewall deletes a firewall that protects no servers but the deleted ones, which it may still list for a while.
// It first removes the firewall's label selectors, since those alone keep it in use.
func (p *Project) DeleteFirewall(ctx context.Context, firewall Resource, deleted []int64) error {
	var protected []int64
	err := p.change(ctx, "remove the selectors of "+firewall.String(), func(ctx context.Context) (Actions, error) {
		live, err := p.readFirewall(ctx, firewall)
		if err != nil {
			return nil, err
		}
		protected = slices.DeleteFunc(newFirewall(live).Servers, func(id int64) bool { return slices.Contains(deleted, id) })
		selectors := slices.DeleteFunc(live.AppliedTo, func(applied hcloud.FirewallResource) bool { return applied.LabelSelector == nil })
		if len(protected) > 0 || len(selectors) == 0 {
			return nil, nil
		}
		return several(p.writer.Firewall.RemoveResources(ctx, live, selectors))
	}, hcloud.ErrorCodeNotFound)
	if err != nil {
		return err
	}
	if len(protected) > 0 {
		return plan.Failf(reason.InUse, "it protects the servers with the IDs %s", strings.Trim(fmt.Sprint(protected), "[]")).
			Thenf("%s, and its plan will name them", plan.RunAgain)
	}
	return p.Delete(ctx, firewall)
}
