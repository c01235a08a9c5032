package convert

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

var (
	configPath     = regexp.MustCompile(`\bproviderConfig([./]value|"?:)`)
	datacenterPath = regexp.MustCompile(`(?s)cloudProviderSpec([./]datacenter|"?:.*\bdatacenter"?:)`)
	serverTypePath = regexp.MustCompile(`cloudProviderSpec[./]serverType`)
)

// findOldPaths marks the resources whose renamed fields a kustomization reaches in other ways
// than by patches. Those take their values from elsewhere, so a person has to change them.
func (b *builder) findOldPaths(result *build, kustomization manifest.Item, dir string) {
	for _, key := range []string{"replacements", "vars", "transformers", "configurations"} {
		text := b.textOfEntries(listAt(kustomization.Object, key), dir)
		problem := func(old, fix string) error {
			return plan.Failf(reason.OldFieldPath, "%s: its %s name the field %s", kustomization.Where, key, old).
				Thenf("%s, then %s", fix, plan.RunAgain)
		}
		namesConfig := b.rules.ProviderSpec && configPath.MatchString(text)
		namesDatacenter := b.rules.Location && datacenterPath.MatchString(text)
		for i, r := range result.resources {
			switch {
			case namesConfig:
				result.resources[i].oldPath = problem("providerConfig", "write providerSpec there")
			case namesDatacenter && r.use().provider == machine.Hetzner:
				result.resources[i].oldPath = problem("datacenter", "write location there, and give it a value such as nbg1 for nbg1-dc3")
			}
		}
		if len(b.rules.ServerTypes) > 0 && serverTypePath.MatchString(text) {
			b.warnf("%s: its %s name the field serverType; --server-type does not change the value that they copy",
				kustomization.Where, key)
		}
	}
}

// textOfEntries returns the entries of a list as text, with the files that they name.
func (b *builder) textOfEntries(entries []any, dir string) string {
	var text strings.Builder
	for _, entry := range entries {
		fmt.Fprintln(&text, entry)
		if f := b.load(within(dir, textAt(entry)+textAt(entry, "path"))); f != nil {
			text.WriteString(f.text((*document).before))
		}
	}
	return text.String()
}
