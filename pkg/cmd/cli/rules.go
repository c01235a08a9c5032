package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// RuleFlags are the flags that migrate and convert share.
type RuleFlags struct {
	only, serverTypes, datacenters []string
}

func conversions() []string { return []string{"legacy", "provider-spec", "location"} }

// AddFlags adds the flags to the command.
func (f *RuleFlags) AddFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&f.only, "only", conversions(), "The conversions to make")
	completeFlag(command, "only", conversions()...)
	flags.StringSliceVar(&f.serverTypes, "server-type", nil, "Replace a Hetzner server type in templates, as `OLD=NEW`; may be repeated")
	flags.StringSliceVar(&f.datacenters, "datacenter", nil, "The location of a Hetzner datacenter that is given by number, as `ID=LOCATION`")
}

// Rules returns what the flags ask for.
func (f *RuleFlags) Rules() (rules machine.Rules, err error) {
	if len(f.only) == 0 {
		return rules, errors.New("--only is empty")
	}
	only := map[string]bool{}
	for _, name := range f.only {
		if name = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(conversions(), name) {
			return rules, fmt.Errorf("--only %q: choose from %s", name, strings.Join(conversions(), ", "))
		}
		only[name] = true
	}
	rules = machine.Rules{Legacy: only["legacy"], ProviderSpec: only["provider-spec"], Location: only["location"]}
	if rules.Datacenters, err = pairs("--datacenter", "4=fsn1", f.datacenters); err != nil {
		return rules, err
	}
	if rules.ServerTypes, err = pairs("--server-type", "cx22=cx23", f.serverTypes); err != nil {
		return rules, err
	}
	for _, replacement := range rules.ServerTypes {
		if _, chained := rules.ServerTypes[replacement]; chained {
			return rules, fmt.Errorf("--server-type has %s as both an old and a new type, so a second run would change it again", replacement)
		}
	}
	return rules, nil
}

func pairs(flag, example string, values []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, value := range values {
		from, to, _ := strings.Cut(strings.ToLower(value), "=")
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		if from == "" || !machine.IsName(to) {
			return nil, fmt.Errorf("%s %q: write it like %s", flag, value, example)
		}
		if other, repeated := parsed[from]; repeated && other != to {
			return nil, fmt.Errorf("%s gives %s both %s and %s", flag, from, other, to)
		}
		parsed[from] = to
	}
	return parsed, nil
}
