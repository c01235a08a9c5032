package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// advicePatience bounds the look-ups that only lead to warnings, so that a run with no way to Hetzner goes on.
const advicePatience = 10 * time.Second

// checkServerType returns a problem if the server type that an object gets is off sale.
func (m *migration) checkServerType(ctx context.Context, object *kube.Object, change machine.Change) error {
	if change.ServerType == "" {
		return nil
	}
	offer, err := m.offerFor(ctx, converted(object, change.Edits))
	if err != nil {
		return err
	}
	old, err := m.offerFor(ctx, object)
	if err != nil {
		return err
	}
	m.findings.replacedTypes = append(m.findings.replacedTypes, old.ServerType)
	if !offer.OffSale() && old.Architecture != "" && old.Architecture != offer.Architecture {
		m.plan.Warn(fmt.Sprintf("%s=%s changes the architecture from %s to %s: the image, and every container that runs there, has to exist for %[4]s",
			old.ServerType, offer.ServerType, old.Architecture, offer.Architecture))
	}
	return offer.Err()
}

// offerFor looks up the server type of a Hetzner template or Machine in its location.
func (m *migration) offerFor(ctx context.Context, object *kube.Object) (hetzner.Offer, error) {
	provider := machine.ProviderOf(object.Object)
	serverType, err := m.settings.value(ctx, provider, "serverType")
	if err != nil {
		return hetzner.Offer{}, err
	}
	location, err := m.locationOf(ctx, provider)
	if err != nil {
		return hetzner.Offer{}, err
	}
	project, err := m.project(ctx, object)
	if err != nil {
		return hetzner.Offer{}, err
	}
	return project.Offer(ctx, strings.ToLower(serverType), location)
}

// locationOf returns where a provider's servers go, which is empty if Hetzner may choose.
func (m *migration) locationOf(ctx context.Context, provider machine.Provider) (string, error) {
	location, err := m.settings.value(ctx, provider, "location")
	if err != nil || location != "" {
		return location, err
	}
	datacenter, err := m.settings.value(ctx, provider, "datacenter")
	if err != nil || datacenter == "" {
		return "", err
	}
	return machine.LocationOf(datacenter, m.Rules.Datacenters)
}

// warnOfServerTypes names the templates that will be left with a type that is not simply on sale.
// It comes last in planning, because a project remembers a look-up that has run out of time.
func (m *migration) warnOfServerTypes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, advicePatience)
	defer cancel()
	users := map[string][]string{}
	for _, template := range m.findings.templates {
		if machine.ProviderOf(template.before.Object).Name != machine.Hetzner {
			continue
		}
		offer, err := m.offerFor(ctx, template.after())
		if err != nil {
			// Having no token is no fault here, and a task's own problem is reported already.
			if cloudFailed(err) && template.task.Problem == nil {
				m.plan.Warn("could not tell whether the server types are still on sale: " + err.Error())
			}
			continue
		}
		if offer.ServerType != "" && offer.Warning() != "" {
			warning := offer.Warning() + replacementHint(offer)
			users[warning] = append(users[warning], template.task.Target.String())
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(users)) {
		m.plan.Warn(plan.Listed(users[warning], ", ") + ": " + warning)
	}
}

func cloudFailed(err error) bool {
	return slices.Contains([]string{reason.CloudError, reason.TokenRejected, reason.RateLimited}, plan.ReasonOf(err))
}

func replacementHint(offer hetzner.Offer) string {
	if len(offer.Similar) == 0 || offer.Availability == hetzner.SoldOut {
		return ""
	}
	return "; to replace it, migrate with --server-type " + shellescape.Quote(offer.ServerType+"="+offer.Similar[0])
}

// explainRefusal names --server-type when admission has refused a template for its server type.
func explainRefusal(template *kube.Object, err error) error {
	if !kube.Denied(err) {
		return err
	}
	serverType, _ := machine.ProviderOf(template.Object).Setting("serverType")
	text := strings.ToLower(err.Error())
	mentioned := slices.ContainsFunc([]string{"server type", "servertype", strings.ToLower(serverType.Value)},
		func(word string) bool { return strings.Contains(text, word) })
	if serverType.Value == "" || !mentioned {
		return err
	}
	return plan.Failf(reason.Denied, "%w", err).
		Thenf("if the server type is off sale, give the template another with --server-type %s", shellescape.Quote(serverType.Value+"=NEW"))
}
