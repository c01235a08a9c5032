package convert

import (
	"path/filepath"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

var (
	// placeholder starts an action of Go's templates, Jinja, ERB, envsubst or Terraform.
	placeholder = regexp.MustCompile(`\{\{|\{%|<%|[$%]\{`)

	machineKind    = regexp.MustCompile(`\bkind["']?\s*:\s*["']?Machine(Set|Deployment)?\b`)
	machineVersion = regexp.MustCompile(`\b(cluster|machine)\.k8s\.io/|\bapiVersion["']?\s*:\s*["']?[{$<]`)
	machineFields  = regexp.MustCompile(`\bcloudProviderSpec\b|/spec/providerConfig/value|/template/spec/providerConfig`)

	oldDatacenter = regexp.MustCompile(`\bdatacenter[\\"':= ]+(fsn1|nbg1|hel1|ash|hil|sin)\b`)
	oldConfig     = regexp.MustCompile(`\bproviderConfig[\\"']*:`)
	anyServerType = regexp.MustCompile(`\bserverType[\\"':= ]+(\w+)`)

	wildcard = regexp.MustCompile(`[*?\[]`)
)

func isPlaceholder(text string) bool { return placeholder.MatchString(text) }

// isTemplate reports whether a document has failed to parse because it has yet to be rendered.
func isTemplate(document manifest.Document, parseErr error) bool {
	return parseErr != nil && plan.ReasonOf(parseErr) == reason.InvalidFile && isPlaceholder(document.Text)
}

// concernsMachines reports whether text that cannot be parsed looks like something that we convert.
func concernsMachines(text string) bool {
	return machineFields.MatchString(text) || (machineKind.MatchString(text) && machineVersion.MatchString(text))
}

func templateProblem(document manifest.Document) error {
	pattern := wildcard.ReplaceAllString(filepath.ToSlash(document.File), "?")
	return plan.Failf(reason.Templated, "%s: this is a template for machines, which convert cannot edit", document.Where()).
		Thenf("edit it and its values by hand; `convert -f - --diff` shows the changes for the rendered text. "+
			"Then leave it out with --exclude %s", shellescape.Quote(pattern))
}

// warnOfLeftovers names old settings in a document of another kind, such as a chart's values or a
// ConfigMap that holds a manifest.
func (c *conversion) warnOfLeftovers() {
	text := c.owner.Text
	if c.understood || !strings.Contains(text, "cloudProviderSpec") {
		return
	}
	var found []string
	if c.rules.ProviderSpec && oldConfig.MatchString(text) {
		found = append(found, "providerConfig")
	}
	if c.rules.Location && oldDatacenter.MatchString(text) {
		found = append(found, "a Hetzner datacenter")
	}
	for _, match := range anyServerType.FindAllStringSubmatch(text, -1) {
		if c.rules.ServerTypes[strings.ToLower(match[1])] != "" {
			found = appendNew(found, "the server type "+match[1])
		}
	}
	if len(found) > 0 {
		c.warnf("%s: it has %s, but is of no kind that convert edits; change it by hand",
			c.owner.Where(), strings.Join(found, " and "))
	}
}
