package machine

import (
	"fmt"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func (c *Change) toLocation(provider Provider, datacenters map[string]string) error {
	datacenter, err := provider.Setting("datacenter")
	if err != nil {
		return err
	}
	if datacenter.isReference() {
		return plan.Failf(reason.DatacenterReference, "%s is a reference, which is not rewritten", datacenter.field).
			Thenf("put a location in its place when you next roll these machines; --only legacy,provider-spec makes the other conversions")
	}
	if datacenter.Value == "" {
		return nil
	}
	name, err := LocationOf(datacenter.Value, datacenters)
	if err != nil {
		return err
	}
	location, err := provider.Setting("location")
	if err != nil {
		return err
	}

	switch {
	case location.isReference() || (location.Value != "" && !strings.EqualFold(location.Value, name)):
		return plan.Failf(reason.LocationConflict, "it has datacenter %s and a different location", datacenter.Value).
			Thenf("remove the one that is wrong, then %s", plan.RunAgain)
	case location.Value != "":
		c.remove(datacenter.field)
	case location.field.present:
		c.set(location.literal, name)
		c.remove(datacenter.field)
	default:
		c.set(datacenter.literal, name)
		c.rename(datacenter.field, "location")
	}
	c.Relocated = true
	c.describe("datacenter %s to location %s", datacenter.Value, name)
	return nil
}

// LocationOf returns nbg1 for nbg1-dc3. An ID tells nothing: datacenter 4 is in fsn1, and
// location 4 is ash.
func LocationOf(datacenter string, known map[string]string) (string, error) {
	if location, ok := known[strings.ToLower(datacenter)]; ok {
		return location, nil
	}
	location, _, _ := strings.Cut(strings.ToLower(datacenter), "-")
	if IsName(location) {
		return location, nil
	}
	return "", plan.Failf(reason.DatacenterUnknown, "datacenter %q is an ID or no name, so it does not tell its location", datacenter).
		Thenf("set the location by its name, such as fsn1 (`hcloud server list` shows it): add --datacenter %s", shellescape.Quote(datacenter+"=LOCATION"))
}

// IsName reports whether text has the form of a Hetzner location or server type, such as nbg1 or cx23.
func IsName(text string) bool {
	return text != "" && unicode.IsLetter(rune(text[0])) &&
		!strings.ContainsFunc(text, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' })
}

func (c *Change) toServerType(provider Provider, replacements map[string]string, isTemplate bool) error {
	serverType, err := provider.Setting("serverType")
	if err != nil {
		return err
	}
	if serverType.isReference() {
		c.Warnings = append(c.Warnings, fmt.Sprintf(
			"%s is a reference, so --server-type leaves it; changing the value that it points to replaces no machine", serverType.field))
		return nil
	}
	replacement, ok := replacements[strings.ToLower(serverType.Value)]
	if !ok {
		return nil
	}
	c.set(serverType.literal, replacement)
	c.ServerType = replacement
	if isTemplate {
		c.describe("server type %s to %s for future machines", serverType.Value, replacement)
	} else {
		c.describe("server type %s to %s, as it has no server yet", serverType.Value, replacement)
	}
	return nil
}
